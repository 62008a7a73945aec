"""Patches that collide with the stack file, or that Talos takes and then fails at."""

import pytest

from kubewright.model.changes import refusals
from kubewright.model.load import warnings
from kubewright.model.talos_patches import edits
from kubewright.model.talos_patches.owned import owned
from kubewright.model.talos_patches.reading import DELETE, Patch, leaves
from kubewright.operations.distributions.talos.settings import settings
from tests.model.samples import plan
from tests.talos.jobs import firewall, identity

ALL, CONTROL, WORK = "cluster.talos.patches", "pools.control.talos.patches", "pools.work.talos.patches"
CRI = {"op": "create", "path": "/etc/cri/conf.d/20-customization.part", "content": "[metrics]\n"}
FULL = {
    "network.domain": "example.org",
    "network.mtu": 1400,
    "cluster.ntp": "192.0.2.1",
    "cluster.proxy.url": "http://192.0.2.3:3128",
    "cluster.trustedCAs": [identity().etcd.certificate],
    "cluster.registryCredentials": {"docker.io": {"username": "a", "password": "b"}},
    "cluster.registryMirrors": {"docker.io": "https://mirror.example.org"},
    "pools.work.taints": "a:NoSchedule",
    "pools.work.disks": {"a": {"size": "9Gi", "mount": "/var/mnt/a"}, "b": {"size": "9Gi", "mount": "/var/b"}},
    "pools.work.nics": {"bridge": "san", "firstAddress": "198.51.100.1/24"},
}


def at(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def document(kind, **fields):
    return {"apiVersion": "v1alpha1", "kind": kind, **fields}


@pytest.mark.parametrize(
    ("patch", "advice"),
    [
        (at("cluster.network.podSubnets", ["198.51.100.0/24"]), "network.pods"),
        (at("cluster.network.podSubnets", DELETE), "network.pods"),
        (at("cluster.controllerManager.extraArgs.cluster-cidr", "198.51.100.0/24"), "network.pods"),
        (at("cluster.controllerManager.extraArgs", DELETE), "network.nodeMask"),
        (at("cluster.controlPlane.endpoint", "https://api.example.org:6443"), "cluster.endpoint"),
        (at("cluster.allowSchedulingOnControlPlanes", True), "cluster.scheduleOnControlPlanes"),
        (at("cluster.network.cni.name", "flannel"), "network.cni"),
        (at("cluster.proxy.disabled", False), "kubeProxyReplacement"),
        (at("cluster.token", "hunter2"), "identity"),
        (at("machine.kubelet.image", "ghcr.io/siderolabs/kubelet:v1.34.30"), "cluster.kubernetesVersion"),
        (at("machine.kubelet.extraArgs.hostname-override", "hunter2"), "cluster.name"),
        (at("machine.install.extraKernelArgs", ["mitigations=off"]), "talos.kernelArgs"),
        (at("machine.install.disk", "/dev/sda"), "installed already"),
        (at("machine.network.nameservers", ["192.0.2.53"]), "network.dns"),
        (at("machine.features.kubePrism.enabled", False), "Cilium"),
        (at("machine.network.interfaces", [{"deviceSelector": {"physical": True}, "dhcp": True}]), "firstAddress"),
        (at("machine.network.interfaces", [{"interface": "eth0", "vip": {"ip": "192.0.2.9"}}]), "network.vip"),
        (at("machine.network.interfaces", [{"interface": "ens6", "dhcp": True}]), "firstAddress"),
        (document("HostnameConfig", hostname="storage"), "cluster.name"),
        (document("HostnameConfig") | DELETE, "cluster.name"),
        (document("LinkConfig", name="net0") | DELETE, "firstAddress"),
        (document("LinkConfig", name="net0", routes=[{"gateway": "192.0.2.2"}]), "network.gateway"),
        (document("Layer2VIPConfig", name="192.0.2.10") | DELETE, "network.vip"),
        (document("ResolverConfig", nameservers=[{"address": "192.0.2.1"} | DELETE]), "network.dns"),
        (document("BondConfig", name="bond0", links=["net0"]), "nics"),
        (document("NetworkDefaultActionConfig", ingress="block"), "NetworkRuleConfig"),
        (at("machine.files", [{"op": "create", "path": "/etc/a", "content": "hunter2"}]), "outside /var"),
        (at("machine.files", [{"path": "/var/a"}]), "`op`"),
        (at("machine.files", [CRI, CRI]), "second time"),
        (at("machine.files", [CRI | {"content": "[hunter2"}]), "TOML"),
        (at("machine.kubelet.extraArgs.cert-dir", "/var/a"), "keeps to itself"),
        (at("cluster.etcd.extraArgs.data-dir", "/var/a"), "keeps to itself"),
        (at("machine.kernel.modules", [{"name": "zfs"}]), "talos.extensions"),
        (at("machine.disks", [{"device": "/dev/sdb"}]), "use disks"),
        (at("machine.nodeLabels", {"node-role.kubernetes.io/worker": ""}), "use labels"),
        (at("machine.nodeLabels", {"topology.kubernetes.io/region": "a"}), "proxmox.region"),
        (at("machine.nodeTaints", {"a": "b:NoSchedule"}), "use taints"),
        (at("machine.sysctls", {"$patch": "replace"}), "only be `delete`"),
    ],
)
def test_a_patch_is_refused_by_name_with_the_way_forward_and_no_value(patch, advice):
    found = refusals(None, plan({ALL: [{"debug": True}, patch], WORK: [{"debug": False}]}))
    assert found and all(each.startswith(f"{ALL}[1]: ") and advice in each for each in found)
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    "given",
    [
        {ALL: [at("cluster.network.podSubnets", ["10.244.0.0/16"]), at("cluster.proxy.disabled", True)]},
        {ALL: [at("machine.kubelet.image", "mirror.example.org:5000/kubelet:v1.34.3-fat")]},
        {ALL: [at("machine.certSANs", ["a.example.org"]), at("cluster.apiServer.extraArgs.v", "1"), *firewall()]},
        {ALL: [at("machine.files", [CRI, {"op": "create", "path": "/var/a"}, {"op": "append", "path": "/etc/hosts"}])]},
        {ALL: [at("cluster.network.cni.name", "flannel"), at("cluster.proxy.disabled", True)], "network.cni": "none"},
        {ALL: [at("cluster.allowSchedulingOnControlPlanes", True)], "cluster.scheduleOnControlPlanes": True},
        {ALL: [at("cluster.proxy.disabled", False)], CONTROL: [at("cluster.proxy.disabled", True)]},
        {ALL: [document("LinkConfig", name="net0", routes=[{"destination": "10.9.0.0/16", "gateway": "192.0.2.2"}])]},
        {ALL: [{"machine": {"kubelet": 1, "files": "a", "nodeLabels": [1]}, "cluster": []}]},  # for talosctl to judge
        {CONTROL: [at("machine.nodeLabels", {"node.kubernetes.io/exclude-from-external-load-balancers": DELETE})]},
    ],
)
def test_what_adds_to_the_stack_file_or_agrees_with_it_passes(given):
    assert refusals(None, plan(given)) == []


def test_all_that_the_settings_write_is_owned():
    """But for what Cilium's values follow, and the details of a volume."""
    built, free = plan(FULL), set()
    for node in built.nodes:
        paths = [each.path for each in owned(built, node, node.talos)]
        for written in settings(built, node):
            for path, _ in leaves(Patch("", written).tree):
                if path[-1] not in ("apiVersion", "kind", "name") and not any(path[: len(it)] == it for it in paths):
                    free.add(path[-1])
    assert free == {"forwardKubeDNSToHost", "minSize", "grow", "type"}


def test_a_data_disk_is_never_a_scsi_one():
    def given(device):
        return plan({"pools.work.disks.a.size": "9Gi", WORK: [at("machine.disks", [{"device": device}])]})

    [found] = refusals(None, given("/dev/sdb"))
    assert "virtio" in found and refusals(None, given("/dev/vdb")) == []


def test_each_level_is_named_with_its_own_index():
    bad, fine = at("machine.network.hostname", "a"), {"debug": True}
    for key in (WORK, "profiles.small.talos.patches", "pools.work.nodes.lab-work-2.talos.patches"):
        [found] = refusals(None, plan({ALL: [fine], WORK: [fine], key: [fine, fine, bad]}))
        assert found.startswith(f"{key}[2]: machine.network.hostname ")


def test_a_control_planes_setting_does_nothing_in_a_workers_pool():
    [found] = refusals(None, plan({WORK: [at("cluster.apiServer.extraArgs.v", "1")]}))
    assert found.startswith(f"{WORK}[0]: cluster.apiServer does nothing on a worker")


def test_a_running_cluster_is_warned_until_that_setting_is_edited_or_spread():
    patch = at("machine.install.extraKernelArgs", ["a"])
    old = plan({WORK: [patch]})
    new = plan({WORK: [{"debug": True}, patch], "pools.work.count": 3, "cluster.talos.version": "1.12.7"}, old)
    assert refusals(old, new) == [] and any("talos.kernelArgs" in each for each in warnings(new))
    assert refusals(old, plan({WORK: [at("machine.install.extraKernelArgs", ["b"])]}, old))
    assert refusals(old, plan({ALL: [patch]}, old))


def test_an_upgrade_that_a_patched_image_would_void_is_refused():
    given = {ALL: [at("machine.kubelet.image", "kubelet:v1.34.1")]}
    [found] = refusals(old := plan(given), plan(given | {"cluster.kubernetesVersion": "1.34.4"}, old))
    assert "machine.kubelet.image" in found


def test_an_edited_or_removed_manifest_is_warned_of_and_an_added_one_is_not():
    def with_manifests(**contents):
        manifests = [{"name": name, "contents": text} for name, text in contents.items()]
        return plan({CONTROL: [at("cluster.inlineManifests", manifests)]})

    old = with_manifests(a="1")
    assert list(edits.warnings(old, with_manifests(a="1", b="2"))) == []
    for new in (with_manifests(a="2"), plan()):
        [found] = set(edits.warnings(old, new))
        assert found.startswith(CONTROL) and "will not change" in found


def test_what_talos_reads_once_cannot_be_edited_on_a_running_node():
    old, one = plan(), "pools.work.nodes.lab-work-1"
    encrypted = {f"{one}.talos.patches": [document("VolumeConfig", name="STATE", encryption={"provider": "luks2"})]}
    [found] = edits.refusals(old, plan(encrypted, old))
    assert found.startswith(f"{one}.talos.patches[0]: ") and "generation" in found
    assert list(edits.refusals(old, plan(encrypted | {f"{one}.generation": 2}, old))) == []
    [found] = set(edits.refusals(old, plan({ALL: [at("cluster.network.dnsDomain", "a.local")]}, old)))
    assert "dnsDomain cannot change" in found
    capped = document("VolumeConfig", name="EPHEMERAL", provisioning={"maxSize": "9GiB"})
    [found] = set(edits.warnings(old, plan({ALL: [capped]}, old)))
    assert "new machines only" in found
