"""Disks and cards that come and go on a running worker of the double, in the order of the rollout's calls."""

import pytest

from kubewright.model.errors import NodeError
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.talos.api import Api, talosconfig
from kubewright.operations.distributions.talos.machine_config import render
from kubewright.operations.reporting.findings import Pending
from tests.talos.jobs import identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
CONTROL, WORKER = "lab-control-1", "lab-work-1"
VOLUME = {"pools.work.disks.data": {"size": "10Gi", "mount": "/var/mnt/data"}}
ELSEWHERE = {"pools.work.disks.old": {"size": "10Gi", "mount": "/var/lib/old"}}
CARD = {"pools.work.nics": [{"bridge": "san", "firstAddress": "198.51.100.21/24"}]}
HASTY = {"rollout.healthTimeout": 2}


@pytest.fixture(scope="module")
def rack(lab, tmp_path_factory):
    """The control plane is never bootstrapped. It only signs the worker's certificate."""
    with Rack(tmp_path_factory.mktemp("rack")) as rack:
        rack.power_on(CONTROL)
        rack.power_on(WORKER)
        rack.await_presence(CONTROL, Presence.BLANK)
        talos, node = rack.plan(CONTROL)
        Api(node.address, talosconfig(identity())).give_first_config(render(talos.job, node).text)
        talos.join(talos.plan.node(WORKER), node)
        yield rack


def restart(rack, edits):
    """As for a change that the hypervisor makes while the machine is off."""
    talos, node = rack.plan(WORKER, edits)
    talos.before_restart(node)
    rack.guests[WORKER].power_cut()
    rack.power_on(WORKER, edits)
    talos.upgrade(node)
    talos.update(node)
    assert talos.pending(node) == Pending()


@pytest.mark.parametrize(("edits", "lack"), [(VOLUME, "no disk with the serial number data"), (CARD, "no card with")])
def test_what_the_guest_does_not_see_is_a_failure_that_changes_nothing(rack, edits, lack):
    talos, node = rack.plan(WORKER, edits | HASTY)
    with pytest.raises(NodeError, match=lack):
        talos.update(node)
    assert rack.journal.of("apply") == []


def test_a_plugged_disk_and_card_are_taken_up_live_and_seen_to_work(rack):
    guest = rack.guests[WORKER]
    talos, node = rack.plan(WORKER, VOLUME | CARD | HASTY)
    assert talos.pending(node).live and not talos.pending(node).disruptive
    guest.changed(rack.machine(WORKER, VOLUME | CARD))
    (full := guest.disk.fault("full")).touch()
    with pytest.raises(NodeError, match="the volume on disk data is failed: no disks matched"):
        talos.update(node)
    full.unlink()
    talos.update(node)
    assert guest.config.addresses(node.nics[0].mac) == ["198.51.100.21/24"]
    assert (talos.pending(node), rack.journal.of("reboot")) == (Pending(), [])


@pytest.mark.parametrize("left", [VOLUME, CARD])
def test_neither_is_taken_from_a_node_that_is_not_drained(rack, left):
    talos, node = rack.plan(WORKER, left)
    before = rack.guests[WORKER].config.text
    assert talos.pending(node).disruptive and not talos.pending(node).live
    talos.update(node)
    assert rack.guests[WORKER].config.text == before


def test_the_machines_restart_is_the_only_one_also_for_a_disk_that_the_boot_waits_for(rack):
    restart(rack, ELSEWHERE)
    config = rack.guests[WORKER].config
    assert config.machine["disks"] and not config.of_kind("UserVolumeConfig") and len(config.of_kind("LinkConfig")) == 1
    restart(rack, {})
    assert rack.journal.of("reboot") == []


def test_a_reset_keeps_the_data_and_a_wipe_takes_the_planned_disks_only(rack):
    planned = VOLUME | {"pools.work.disks.raw": {"size": "10Gi"}}
    talos, node = rack.plan(WORKER, planned)
    guest = rack.guests[WORKER]
    guest.changed(rack.machine(WORKER, planned | {"pools.work.disks.a-csi-volume": {"size": "10Gi"}}))
    talos.update(node)
    talos.reset(node)
    rack.await_presence(WORKER, Presence.BLANK)
    assert "u-data" in guest.disk.load("partitions")
    for _ in range(2):
        talos.wipe_data(node)
    assert [each["devices"] for each in rack.journal.of("wipe")] == [["vdc1", "vdc", "vdd"], ["vdc", "vdd"]]
    talos.join(node, talos.plan.nodes[0])
    assert "u-data" in guest.disk.load("partitions")
