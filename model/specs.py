"""One entry for each back end and each distribution. Outside their own folders, ask the entry and never the name.

Classes are given by dotted name, so that only those in use are imported: each brings a large SDK.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubewright.model.versions import Minor

Action = Literal["add", "remove", "update", "restart", "upgrade", "rebuild", "migrate"]
COMMON_VOLUME = "/var/lib/kubewright-common"


class Size(NamedTuple):
    """What a distribution needs of a machine."""

    key: str
    role: str | None  # None: every node
    least: int  # with less it does not come up
    advised: int
    unit: str = ""


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    keys: tuple[str, ...] = ()  # a key that some entries list is refused with the others
    refusals: Mapping[str, str] = field(default_factory=dict)  # for such a key, where there is more to say
    # where an edit does not do what its field declares
    effects: Mapping[str, Action | Literal["new machines only"]] = field(default_factory=dict)
    programs: tuple[str, ...] = ()  # needed on PATH

    def takers(self, key: str) -> list[str]:
        return [each.name for each in _ALL if type(each) is type(self) and key in each.keys]

    def takes(self, key: str) -> bool:
        return key in self.keys or not self.takers(key)


@dataclass(frozen=True, kw_only=True)
class BackendSpec(Spec):
    """Its name is also that of its section, in the stack file and in the Plan."""

    backend: str  # its Backend
    hypervisor: str  # its Hypervisor
    unused_images: str | None = None  # lists what `kubewright images prune` may delete
    plugins: tuple[str, ...] = ()  # Pulumi's
    containers: bool = False  # its machines run the node image from set-up
    local: bool = True  # its machines' traffic may pass this machine's firewall
    bridge: str | None = None  # the default; without one it makes a network of its own
    unpacks_images: bool = False
    topology: bool = False  # its nodes get a provider id, and labels for region and zone
    device_key: str | None = None  # the one key by which a PCI device is named
    device_advice: str = ""


@dataclass(frozen=True, kw_only=True)
class DistributionSpec(Spec):
    title: str
    distribution: str  # its Distribution
    machine_config: str | None = None  # its component
    node_image: str | None = None  # loads its containers' image, where that is not the Kubernetes node's
    shares_files: bool = False  # its containers all have one volume, at COMMON_VOLUME
    clustered: bool = True  # machines join, and must be taken out before they go
    kubernetes: bool = True
    oldest_kubernetes: Minor | None = None
    cnis: tuple[str, ...] = ("cilium", "none")
    minimums: Mapping[str, tuple[int, str]] = field(default_factory=dict)  # a control plane's, each with its unit
    sizes: tuple[Size, ...] = ()  # unlike `minimums`, a cluster may be running with less
    cpu_level: Literal["x86-64", "x86-64-v2"] | None = None
    authorities: tuple[str, ...] = ("kubernetes", "etcd", "front_proxy")
    own_os: bool = False  # it brings a VM image, which has neither cloud-init nor SSH
    writable: str = "/"  # where data disks may be mounted
    api_proxy: bool = False  # each node reaches the API through a proxy of its own
    renews_certificates: bool = False  # a step does, and that restarts the control planes' pods


_VM_KEYS = ("hosts", "host", "image", "disks", "devices", "nics", "bridge", "vlan")
_KUBERNETES_KEYS = ("apiNames", "registryCredentials")
_ALL: tuple[Spec, ...] = (
    BackendSpec(
        name="proxmox",
        backend="kubewright.components.machines.proxmox:ProxmoxBackend",
        hypervisor="kubewright.operations.machines.proxmox:Proxmox",
        unused_images="kubewright.operations.machines.proxmox.images:unused",
        plugins=("proxmoxve",),
        keys=(*_VM_KEYS, "datastore", "firstVmId", "vmId", "vm", "csi"),
        effects={
            "network.mtu": "restart",  # it changes a card in place
            "pools.NAME.nodes.NAME.host": "migrate",
        },
        local=False,
        bridge="vmbr0",
        topology=True,
        device_key="mapping",
        device_advice="a token can pass through mapped devices only; give `mapping` alone, a PCI mapping's name",
    ),
    BackendSpec(
        name="libvirt",
        backend="kubewright.components.machines.libvirt:LibvirtBackend",
        hypervisor="kubewright.operations.machines.libvirt:Libvirt",
        unused_images="kubewright.operations.machines.libvirt.images:unused",
        plugins=("libvirt",),
        programs=("virsh",),
        keys=(*_VM_KEYS, "bandwidth"),
        unpacks_images=True,
        device_key="address",
        device_advice="libvirt has no mappings; give `address` alone, such as 0000:01:00.0",
    ),
    BackendSpec(
        name="docker",
        backend="kubewright.components.machines.docker:DockerBackend",
        hypervisor="kubewright.operations.machines.docker.hypervisor:Docker",
        programs=("docker",),
        refusals={
            **dict.fromkeys(
                ("hosts", "host"), "has no effect on docker, where every node is on this machine; remove it"
            ),
            **dict.fromkeys(("bridge", "vlan"), "has no effect on docker, which makes its own network; remove it"),
            "image": "has no effect on docker, whose nodes run the node image from set-up; remove it",
        },
        # the engine sets them when it makes a container
        effects={"network.dns": "new machines only", "network.domain": "new machines only"},
        containers=True,
    ),
    DistributionSpec(
        name="talos",
        title="Talos",
        distribution="kubewright.operations.distributions.talos:Talos",
        machine_config="kubewright.components:TalosMachineConfig",
        programs=("kubectl", "talosctl"),
        keys=("talos", *_KUBERNETES_KEYS),
        cnis=("cilium", "flannel", "none"),
        refusals={
            "sshKeys": "Talos has no SSH; remove the keys and use talosctl",
            "cloudInit": "Talos does not run cloud-init; use cluster.talos.patches",
        },
        effects={
            "cluster.proxy": "restart",
            **dict.fromkeys(("disk", "disks.NAME.size"), "restart"),  # it grows a file system only at boot
            "disks.NAME.mount": "rebuild",  # a volume is labelled after its mount, and a second finds no room
            "cluster.endpoint": "restart",
            # containerd reads both only as it starts
            **dict.fromkeys(("cluster.trustedCAs", "cluster.registryCredentials"), "restart"),
        },
        authorities=("kubernetes", "etcd", "front_proxy", "talos"),
        sizes=(
            Size("cpu", "control-plane", 1, 2),
            # A tenth below Talos's own figures still passes, so that 2000Mi may stand for 2Gi.
            Size("memory", "control-plane", 1844, 2048, "Mi"),
            Size("memory", "worker", 922, 1024, "Mi"),
            Size("disk", None, 7, 10, "Gi"),  # EPHEMERAL starts past 4Gi, and takes at least 2Gi
        ),
        cpu_level="x86-64-v2",
        own_os=True,
        writable="/var/",
        api_proxy=True,
    ),
    DistributionSpec(
        name="kubeadm",
        title="kubeadm",
        distribution="kubewright.operations.distributions.kubeadm:Kubeadm",
        machine_config="kubewright.components:KubeadmMachineConfig",
        programs=("kubectl",),
        keys=("sshKeys", "cloudInit", "kubeadm", *_KUBERNETES_KEYS),
        oldest_kubernetes=(1, 32),
        cnis=("cilium", "bridge", "none"),
        minimums={"cpu": (2, ""), "memory": (1700, "Mi")},
        cpu_level="x86-64",
        renews_certificates=True,
    ),
    DistributionSpec(
        name="slurm",
        title="Slurm",
        distribution="kubewright.operations.distributions.slurm:Slurm",
        machine_config="kubewright.components.machine_config.slurm:SlurmMachineConfig",
        node_image="kubewright.tools.node_image.slurm:ensure",
        shares_files=True,
        keys=("sshKeys", "cloudInit", "slurm"),
        kubernetes=False,
    ),
    DistributionSpec(
        name="none",
        title="none",
        distribution="kubewright.operations.distributions.bare:Bare",
        keys=("sshKeys", "cloudInit"),
        clustered=False,
        kubernetes=False,
    ),
)
BACKENDS = {each.name: each for each in _ALL if isinstance(each, BackendSpec)}
DISTRIBUTIONS = {each.name: each for each in _ALL if isinstance(each, DistributionSpec)}
