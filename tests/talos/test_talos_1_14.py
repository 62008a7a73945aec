"""Talos 1.14, which serves no JSON on etcd's port and takes every config without a reboot."""

import pytest

from kubewright.model.run import Watch
from kubewright.operations.clients.etcd import Etcd
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.steps.guard import guard
from tests.talos.jobs import identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
CONTROL, ADDRESS = "lab-control-1", "192.0.2.11"


@pytest.fixture(scope="module")
def rack(lab, tmp_path_factory):
    edits = {"cluster.talos.version": "1.14.0", "network.cni": "none", "pools.work": None}
    with Rack(tmp_path_factory.mktemp("rack"), edits) as rack:
        rack.power_on(CONTROL)
        talos, node = rack.plan(CONTROL)
        talos.bootstrap(node, None)
        rack.await_health(CONTROL)
        yield rack


def test_etcd_is_reached_and_a_guard_without_a_talos_key_still_works(rack):
    with pytest.raises(Unavailable):
        Etcd(identity().etcd, [ADDRESS]).members()
    assert [member.name for member in rack.plan(CONTROL)[0].etcd([ADDRESS]).members()] == [CONTROL]
    guard(Watch(node="lab-work-1", servers=(ADDRESS,), kubernetes=identity().kubernetes, etcd=identity().etcd))


def test_what_is_read_at_boot_gets_its_reboot(rack):
    talos, node = rack.plan(CONTROL, {"cluster.talos.patches": [{"machine": {"env": {"A": "b"}}}]})
    assert talos.pending(node) == Pending(disruptive=("machine config (machine.env)",))
    talos.upgrade(node)
    assert (talos.pending(node), len(rack.journal.of("reboot"))) == (Pending(), 1)
