"""The distribution against one control plane of the double, with its real etcd and API server, and no Pulumi."""

import threading
import time

import pytest

from kubewright.model.errors import NodeError
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import wait
from tests.lab import wait_for
from tests.talos.jobs import identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
CONTROL, ADDRESS = "lab-control-1", "192.0.2.11"
NODE = f"/api/v1/nodes/{CONTROL}"
UPGRADED = {"cluster.kubernetesVersion": "1.34.3"}


@pytest.fixture(scope="module")
def rack(lab, tmp_path_factory):
    edits = {"cluster.kubernetesVersion": "1.33.4", "network.cni": "none", "pools.work": None}
    with Rack(tmp_path_factory.mktemp("rack"), edits) as rack:
        yield rack


@pytest.fixture(scope="module")
def kube():
    return Kube(identity().kubernetes, [ADDRESS], patience=120)


def await_node(kube):
    wait("test", "the API", lambda: kube.require_ready(ADDRESS), 180)
    wait_for(lambda: kube.find(NODE), "the Node")


def test_bootstrap_waits_for_the_clock_and_can_be_repeated(rack, kube):
    talos, node = rack.plan(CONTROL)
    (clock := rack.power_on(CONTROL).disk.fault("clock")).touch()
    threading.Thread(
        target=lambda: wait_for(lambda: rack.journal.of("bootstrap refused"), "a try") and clock.unlink()
    ).start()
    talos.bootstrap(node, None)
    assert talos.probe(node) is Presence.MEMBER
    talos.bootstrap(node, None)
    assert len(rack.journal.of("bootstrap")) == 1
    await_node(kube)


def test_a_sole_control_plane_keeps_the_vip(rack):
    talos, node = rack.plan(CONTROL)
    talos.step_aside(node)
    assert rack.journal.of("apply") == []


def test_a_deleted_node_registers_again(rack, kube):
    talos, node = rack.plan(CONTROL)
    kube.delete(NODE)
    talos.register(node)
    await_node(kube)


@pytest.mark.parametrize(
    ("flags", "ailment"),
    [
        ({"concurrent-gc-syncz": "1"}, "kube-controller-manager is not ready (CrashLoopBackOff)"),
        ({"root-ca-file": "/a"}, "Talos has not given kube-controller-manager its --root-ca-file"),
    ],
)
def test_a_bad_controller_manager_flag_never_passes_for_healthy_and_the_revert_mends_it(rack, flags, ailment):
    rack.await_health(CONTROL)
    talos, node = rack.plan(
        CONTROL, {"cluster.talos.patches": [{"cluster": {"controllerManager": {"extraArgs": flags}}}]}
    )
    talos.update(node)
    seen = []
    wait_for(lambda: seen.append(talos.ailment(node)) or seen[-1].startswith(ailment), "the ailment")
    assert all(seen)
    assert talos.probe(node) is Presence.MEMBER
    talos, node = rack.plan(CONTROL)
    talos.update(node)
    rack.await_health(CONTROL)


def test_a_scheduler_flag_is_disruptive_because_the_api_server_restarts(rack):
    talos, node = rack.plan(CONTROL, {"cluster.talos.patches": [{"cluster": {"scheduler": {"extraArgs": {"v": "1"}}}}]})
    assert talos.pending(node) == Pending(disruptive=("machine config (cluster.scheduler)",))
    start = time.monotonic()
    talos.upgrade(node)
    assert [event["what"] for event in rack.journal.of("down", "serving", since=start)] == ["down", "serving"]


def test_kube_proxy_follows_an_upgrade_and_a_scaled_coredns_stays(rack, kube):
    workloads = "/apis/apps/v1/namespaces/kube-system"
    kube.patch(f"{workloads}/deployments/coredns", {"spec": {"replicas": 5}})
    talos, node = rack.plan(
        CONTROL, UPGRADED | {"cluster.talos.patches": [{"cluster": {"coreDNS": {"image": "dns:2"}}}]}
    )
    talos.upgrade(node)
    assert kube.get("/version")["gitVersion"].startswith("v1.34.3")
    talos.settle([node])
    proxy, dns = (kube.get(f"{workloads}/{name}")["spec"] for name in ("daemonsets/kube-proxy", "deployments/coredns"))
    assert proxy["template"]["spec"]["containers"][0]["image"] == "registry.k8s.io/kube-proxy:v1.34.3"
    assert (dns["template"]["spec"]["containers"][0]["image"], dns["replicas"]) == ("dns:2", 5)


def test_a_snapshot_is_restored_on_a_blank_node_and_never_over_data(rack, kube, tmp_path):
    talos, node = rack.plan(CONTROL, UPGRADED)
    secrets = "/api/v1/namespaces/default/secrets"
    kube.post(secrets, {"metadata": {"name": "kept"}, "data": {"a": "Yg=="}})
    etcd = talos.etcd([ADDRESS])
    with (snapshot := tmp_path / "etcd.db").open("wb") as file:
        etcd.snapshot(etcd.members()[0], file)
    with pytest.raises(NodeError, match="etcd data directory is not empty"):
        talos.bootstrap(node, snapshot)
    talos.reset(node)
    talos.bootstrap(node, snapshot)
    await_node(kube)
    assert kube.get(f"{secrets}/kept")["data"] == {"a": "Yg=="}
