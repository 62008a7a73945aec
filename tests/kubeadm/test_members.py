"""A real control plane and worker that are broken by hand. Each test leaves them well."""

import io

import pytest

from kubewright.model.errors import NodeError
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.kubeadm import Kubeadm, layout, vip
from tests.kubeadm import containers, jobs
from tests.kubeadm.containers import shell
from tests.lab import wait_for

pytestmark = pytest.mark.slow

PLAN, IDENTITY = jobs.plan(control_planes=1), jobs.identity()
CONTROL, WORKER = PLAN.nodes
KUBE = Kube(IDENTITY.kubernetes, [CONTROL.address])
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaqN5WRiRMruDv7CkwO1fmpEaPvMGlgDrgBBHBlU0lB"


@pytest.fixture(scope="module")
def kubeadm(docker):
    kubeadm = Kubeadm(jobs.job(PLAN, IDENTITY))
    for node in PLAN.nodes:
        containers.create(PLAN, IDENTITY, node)
    wait_for(lambda: {kubeadm.probe(node) for node in PLAN.nodes} == {Presence.BLANK}, "the nodes to boot")
    kubeadm.bootstrap(CONTROL, None)
    join_worker(kubeadm)
    for node in PLAN.nodes:
        await_ailment(kubeadm, node, "")
    yield kubeadm
    kubeadm.ssh.close()


def join_worker(kubeadm):
    """As the join step does: kubeadm may return before the kubelet has registered."""
    kubeadm.join(WORKER, CONTROL)
    wait_for(lambda: KUBE.find(f"/api/v1/nodes/{WORKER.name}"), "the worker to register")
    kubeadm.settle(PLAN.nodes)


def await_ailment(kubeadm, node, expected):
    try:
        wait_for(lambda: kubeadm.ailment(node) == expected, f"the ailment {expected!r}", timeout=120)
    except AssertionError:
        assert kubeadm.ailment(node) == expected


def assert_can_be_mended(kubeadm, node):
    assert kubeadm.probe(node) is Presence.MEMBER
    for keys in ((KEY,), ()):
        edited = Kubeadm(jobs.job(PLAN.model_copy(update={"ssh_keys": keys}), IDENTITY))
        assert edited.pending(node).live == ("SSH keys",)
        edited.update(node)
        assert not edited.pending(node)


def test_a_kubelet_with_a_mistyped_flag_ails_before_and_after_its_restart(kubeadm):
    flags = "/var/lib/kubewright/kubelet/flags.env"
    shell(WORKER, f"sleep 1; sed -i 's/--node-ip/--node-pi/' {flags}", check=True)
    assert kubeadm.ailment(WORKER) == f"kubelet has not restarted since {flags} changed (systemctl restart kubelet)"
    shell(WORKER, "systemctl restart kubelet")
    assert kubeadm.ailment(WORKER) in ("kubelet is not running", "kubelet does not answer")
    assert_can_be_mended(kubeadm, WORKER)
    shell(WORKER, f"sed -i 's/--node-pi/--node-ip/' {flags}; systemctl restart kubelet", check=True)
    await_ailment(kubeadm, WORKER, "")


@pytest.mark.parametrize(
    ("node", "unit", "name"), [(WORKER, "containerd", "containerd"), (CONTROL, vip.UNIT, "keepalived")]
)
def test_a_stopped_service_ails(kubeadm, node, unit, name):
    shell(node, f"systemctl stop {unit}", check=True)
    assert f"{name} is not running" in kubeadm.ailment(node)
    shell(node, f"systemctl start {unit}", check=True)
    await_ailment(kubeadm, node, "")


def test_a_node_that_stepped_aside_does_not_ail(kubeadm):
    kubeadm.work(CONTROL, "stepping aside", vip.STOP)
    assert kubeadm.ailment(CONTROL) == ""
    kubeadm.step_back(CONTROL)


@pytest.mark.parametrize("name", ["kube-apiserver", "kube-controller-manager", "kube-scheduler"])
def test_a_control_plane_pod_that_runs_and_does_not_answer_ails(kubeadm, name):
    shell(CONTROL, f"kill -STOP $(pidof {name})", check=True)
    said = kubeadm.ailment(CONTROL)
    shell(CONTROL, f"kill -CONT $(pidof {name})")
    assert f"{name} fails its health check" in said
    await_ailment(kubeadm, CONTROL, "")


def test_a_pod_with_a_mistyped_flag_ails_before_and_after_its_restart(kubeadm):
    manifest = f"{layout.KUBERNETES}/manifests/kube-scheduler.yaml"
    edit = f"systemctl stop kubelet; cp {manifest} /root; sed -i s/--leader-elect=/--leader-elcet=/ {manifest}"
    shell(CONTROL, edit, check=True)
    assert f"kube-scheduler has not restarted since {manifest} changed" in kubeadm.ailment(CONTROL)
    shell(CONTROL, "systemctl start kubelet", check=True)
    await_ailment(kubeadm, CONTROL, "kube-scheduler is not running")
    assert_can_be_mended(kubeadm, CONTROL)
    shell(CONTROL, f"cp /root/kube-scheduler.yaml {manifest}", check=True)
    await_ailment(kubeadm, CONTROL, "")


def test_a_worker_that_was_reset_by_hand_is_no_member_and_joins_again(kubeadm):
    shell(WORKER, "kubeadm reset --force", check=True)
    assert kubeadm.probe(WORKER) is Presence.PARTIAL
    assert "kubelet is not running" in kubeadm.ailment(WORKER)
    KUBE.delete(f"/api/v1/nodes/{WORKER.name}")
    kubeadm.reset(WORKER)
    assert kubeadm.probe(WORKER) is Presence.BLANK
    kubeadm.provision(WORKER)
    join_worker(kubeadm)
    wait_for(lambda: is_ready(WORKER), "the worker to be Ready", timeout=120)
    assert (kubeadm.probe(WORKER), kubeadm.ailment(WORKER)) == (Presence.MEMBER, "")


def is_ready(node):
    conditions = KUBE.get(f"/api/v1/nodes/{node.name}")["status"]["conditions"]
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def test_a_snapshot_is_tried_beside_a_member_and_restored_with_no_etcdutl(kubeadm, tmp_path):
    image = f"{layout.BUNDLES}/{jobs.VERSION}/images/control-plane/etcd.tar"
    programs = shell(CONTROL, f"tar -xOf {image} --wildcards '*.tar' | tar -t | grep -o 'bin/etcd.*'")
    assert programs.split() == ["bin/etcd", "bin/etcdctl"]
    maps = "/api/v1/namespaces/default/configmaps"
    KUBE.post(maps, {"metadata": {"name": "kept"}})
    etcd, taken = kubeadm.etcd([CONTROL.address]), io.BytesIO()
    etcd.snapshot(etcd.members()[0], taken)
    KUBE.post(maps, {"metadata": {"name": "too-late"}})

    before = shell(CONTROL, "pidof etcd")
    assert "unpacked the snapshot" in kubeadm.rehearse_restore([CONTROL], io.BytesIO(taken.getvalue()))[0]
    with pytest.raises(NodeError, match=r"(?s)trying the restore failed.*sha256"):
        kubeadm.rehearse_restore([CONTROL], io.BytesIO(taken.getvalue()[:-32] + bytes(32)))
    assert shell(CONTROL, f"pidof etcd; ls {layout.RESTORE}") == before
    assert KUBE.find(f"{maps}/too-late")

    (snapshot := tmp_path / "etcd.db").write_bytes(taken.getvalue())
    kubeadm.reset(CONTROL)
    kubeadm.bootstrap(CONTROL, snapshot)
    await_ailment(kubeadm, CONTROL, "")
    assert KUBE.find(f"{maps}/kept")
    assert not KUBE.find(f"{maps}/too-late")
