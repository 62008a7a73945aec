"""An edit for each key. A node setting's is made at every level of the cascade."""

from importlib import import_module
from pathlib import Path

from tests.keys import declared, steering
from tests.keys.walk import NODE, Case
from tests.model.samples import SSH_KEY
from tests.talos.jobs import identity

IMAGE = {".image": {"url": "https://example.org/a.qcow2"}}
TAINT = {".taints": [{"key": "a", "value": "a", "effect": "NoSchedule"}]}
DISK = {".disks.a": {"size": "10Gi", "mount": "/var/mnt/a"}}
NIC = {".nics": [{"bridge": "br1"}]}
PROFILES = {
    "profiles": {"usual": {"memory": "4Gi"}, "big": {"memory": "8Gi"}},
    "cluster.profile": "usual",
    "cluster.memory": None,  # it would win over the cluster's profile
}
DUAL_STACK = {"network.subnet6": "2001:db8::/64"}
CSI = {"addons.csi.storageClasses.a.storage": "tank"}
QUEUE = {"addons.volcano.queues.a": {}}
CHART = {"repo": "https://charts.example.org", "version": "1.0.0"}
CHARTS = {"addons.charts.a": CHART, "addons.charts.b": CHART}
GATEWAY = {"addons.cilium.gatewayCrds": "none"}
# The device goes with one node, so that at the cluster's level no other gets it too.
DEVICE_OWNERS = {"pools.control.devices": [], "pools.work.nodes.lab-work-2.devices": []}


def _authorities(_config):
    return {"ca.crt": identity().kubernetes.certificate, "ca.key": identity().kubernetes.key}


def _release(key, given, version):
    return {
        f"{key}.repo": Case("https://mirror.example.org", given),
        f"{key}.chart": Case("other", given),
        f"{key}.version": Case(version, given),
        f"{key}.namespace": Case("other", given, fixed=key == "addons.cilium"),
        f"{key}.values": Case({"podLabels": {"a": "b"}}, given),
        f"{key}.installOnly": Case(True, given),
    }


CASES = {
    "cpu": Case(4),
    "memory": Case("8Gi"),
    "disk": Case("50Gi"),
    "bandwidth.inbound": Case("1Gbit"),
    "bandwidth.outbound": Case("1Gbit"),
    "datastore": Case("fast"),
    "image.url": Case("https://example.org/b.qcow2", IMAGE),
    "image.path": Case("b.qcow2", {".image": {"path": "a.qcow2"}}),
    "image.sha256": Case("ab" * 32, IMAGE),
    "image.preinstalled": Case(True, IMAGE),
    "labels": Case({"a": "b"}),
    "taints[].key": Case("b", TAINT),
    "taints[].value": Case("b", TAINT),
    "taints[].effect": Case("PreferNoSchedule", TAINT),
    "disks.NAME.size": Case("20Gi", DISK),
    "disks.NAME.mount": Case("/var/mnt/b", DISK),
    "devices[].mapping": Case("b", {".devices": [{"mapping": "a"}]}),
    "devices[].address": Case("0000:02:00.0", DEVICE_OWNERS | {".devices": [{"address": "0000:01:00.0"}]}),
    "nics[].bridge": Case("br2", NIC),
    "nics[].vlan": Case(9, NIC),
    "nics[].mtu": Case(1400, NIC),
    "nics[].firstAddress": Case("198.51.100.11/24", {"pools.control.nics": []} | NIC),
    "talos.extensions": Case(["iscsi-tools"]),
    "talos.kernelArgs": Case(["mitigations=off"]),
    "talos.patches": Case([{"machine": {"sysctls": {"vm.nr_hugepages": "8"}}}]),
    "cloudInit": Case({"timezone": "Europe/Paris"}),
    "profile": Case("big", PROFILES),
    "cluster.name": Case("other", fixed=True),
    "cluster.distribution": Case(
        lambda config: "none" if config["cluster"]["distribution"] != "none" else "kubeadm",
        {"cluster.kubernetesVersion": "1.34.0"},
        fixed=True,
    ),
    "cluster.kubernetesVersion": Case("1.34.3"),
    "cluster.talos.version": Case("1.12.7"),
    "cluster.talos.factory": Case("https://factory.example.org"),
    "cluster.sshKeys": Case([SSH_KEY]),
    "cluster.registryMirrors": Case({"docker.io": ["https://mirror.example.org"]}),
    "cluster.kubernetesDownloads": Case("https://mirror.example.org/release", steers=steering.next_upgrade),
    "cluster.scheduleOnControlPlanes": Case(True),
    "proxmox.endpoint": Case("https://pve2.example.org:8006", steers=steering.proxmox_client),
    "proxmox.hosts": Case(["pve2", "pve3"]),
    "proxmox.datastore": Case("fast"),
    "proxmox.imageDatastore": Case("images", steers=steering.image_store),
    "proxmox.insecure": Case(True, steers=declared.proxmox_provider),
    "proxmox.caFile": Case("ca.pem", steers=steering.proxmox_client),
    "proxmox.parallelCreates": Case(1, steers=declared.order_of_creation),
    "proxmox.region": Case("other", fixed=True),
    "proxmox.vm.cpuType": Case("host"),
    "proxmox.vm.machine": Case("pc"),
    "proxmox.vm.bios": Case("ovmf"),
    "proxmox.vm.tags": Case(["a"]),
    "proxmox.vm.startupOrder": Case(3),
    "libvirt.hosts": Case(
        {host: f"qemu+ssh://root@{host}.example.org/system" for host in ("pve1", "pve2")},
        steers=steering.libvirt_connections,
    ),
    "libvirt.pool": Case("other", fixed=True),
    "libvirt.virtualization": Case("qemu"),
    "network.subnet": Case("192.0.2.0/25"),
    "network.gateway": Case("192.0.2.2"),
    "network.vip": Case("192.0.2.9", fixed=True),
    "network.subnet6": Case("2001:db8::/80", DUAL_STACK),
    "network.gateway6": Case("2001:db8::2", DUAL_STACK),
    "network.cni": Case("none", fixed=True),
    "network.pods": Case(["10.245.0.0/16"], fixed=True),
    "network.services": Case(["10.97.0.0/16"], fixed=True),
    "network.nodeMask.ipv4": Case(25, fixed=True),
    "network.nodeMask.ipv6": Case(65, DUAL_STACK, fixed=True),
    "network.bridge": Case("br1"),
    "network.vlan": Case(9),
    "network.mtu": Case(1400),
    "network.dns": Case(["192.0.2.2"]),
    "network.domain": Case("example.org"),
    "pools.NAME.role": Case("control-plane"),
    "pools.NAME.count": Case(3),
    "pools.NAME.firstAddress": Case("192.0.2.31"),
    "pools.NAME.firstAddress6": Case("2001:db8::99", DUAL_STACK),
    "pools.NAME.hosts": Case(["pve2"]),
    "pools.NAME.firstVmId": Case(500),
    "pools.NAME.nodes.NAME.absent": Case(True),
    "pools.NAME.nodes.NAME.generation": Case(2),
    "pools.NAME.nodes.NAME.host": Case("pve2"),
    "pools.NAME.nodes.NAME.mac": Case("02:00:5E:00:53:01"),
    "rollout.batch": Case(2, steers=steering.restarts_with_the_second_locked),
    "rollout.hold": Case([NODE], steers=steering.restarts),
    "rollout.gate": Case("false", steers=steering.restarts),
    "rollout.allowDataLoss": Case([NODE], steers=steering.removal_of_data),
    "rollout.timeout": Case("2m", steers=steering.restarts_that_never_end),
    "rollout.drainTimeout": Case("2m", steers=steering.restarts_with_a_stuck_pod),
    "rollout.healthTimeout": Case("1m", {"rollout.gate": "false"}, steers=steering.restarts),
    **_release("addons.cilium", {}, "1.20.3"),
    "addons.cilium.hubble": Case(False),
    "addons.cilium.gatewayApi": Case(True, GATEWAY),
    "addons.cilium.gatewayCrds": Case("crds.yaml", GATEWAY | {"addons.cilium.gatewayApi": True}),
    **_release("addons.csi", CSI, "0.5.10"),
    "addons.csi.storageClasses.NAME.storage": Case("fast", CSI),
    "addons.csi.storageClasses.NAME.default": Case(True, CSI),
    "addons.csi.storageClasses.NAME.fstype": Case("xfs", CSI),
    "addons.csi.storageClasses.NAME.reclaimPolicy": Case("Retain", CSI),
    "addons.csi.storageClasses.NAME.parameters": Case({"cache": "none"}, CSI),
    **_release("addons.metricsServer", {"addons.metricsServer": {}}, "3.13.2"),
    **_release("addons.volcano", QUEUE, "1.15.1"),
    "addons.volcano.queues.NAME.weight": Case(2, QUEUE),
    "addons.volcano.queues.NAME.reclaimable": Case(False, QUEUE),
    "addons.volcano.queues.NAME.capability": Case({"cpu": 8}, QUEUE),
    **_release("addons.charts.NAME", CHARTS, "1.0.1"),
    "addons.charts.NAME.privileged": Case(True, CHARTS),
    "addons.charts.NAME.dependsOn": Case(["b"], CHARTS),
    "proxmoxToken": Case("root@pam!other=11111111-1111-1111-1111-111111111111", steers=declared.proxmox_provider),
    "csiToken": Case("csi@pve!csi=11111111-1111-1111-1111-111111111111", CSI, steers=declared.csi_token),
    "identity": Case(_authorities, fixed=True),
}

for _subject in sorted(Path(__file__).parent.glob("cases_*.py")):
    CASES |= import_module(f"tests.keys.{_subject.stem}").CASES
