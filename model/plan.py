"""The Plan: a stack file with every default filled in and every node spelled out.

Plans are stored in the stack's state and in backups, so a new field needs a default and no field may be renamed.
A field that running machines follow declares, with an `Edit`, what changing it does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from kubewright.model import cloud_init_edits, edits
from kubewright.model.cloud_config import as_meant
from kubewright.model.effects import Edit, arrow, just, keys
from kubewright.model.errors import Mistake
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, BackendSpec, DistributionSpec
from kubewright.model.specs import Action as Action
from kubewright.model.words import size

Role = Literal["control-plane", "worker"]
API_PORT = 6443


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


class Disk(Frozen):
    """A data disk. Its name is also its serial number, by which the guest finds it."""

    name: str
    size_gib: int
    mount: str | None = None


class Device(Frozen):
    """A PCI device: a resource mapping on Proxmox, a host address such as 0000:01:00.0 on libvirt."""

    mapping: str | None = None
    address: str | None = None


class Nic(Frozen):
    """A network card beyond the first."""

    bridge: str
    mac: str
    vlan: int | None = None
    mtu: int | None = None
    address: str | None = None  # with its prefix length


class Bandwidth(Frozen):
    inbound_mbit: int | None = None
    outbound_mbit: int | None = None


class Taint(Frozen):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


CONTROL_PLANE_TAINT = Taint(key="node-role.kubernetes.io/control-plane", effect="NoSchedule")


class Image(Frozen):
    """What a new machine boots from. Existing machines never follow it."""

    name: str  # a file name derived from the content, or from the path where there is no checksum
    url: str | None = None
    path: str | None = None  # as the user wrote it: relative to the project
    sha256: str | None = None
    preinstalled: bool = False


class NodeTalos(Frozen):
    version: Annotated[str, Edit("upgrade", "cluster.talos.version", "Talos")]
    extensions: Annotated[tuple[str, ...], Edit("upgrade", "talos.extensions", show=edits.extensions)] = ()
    kernel_args: Annotated[tuple[str, ...], Edit("upgrade", "talos.kernelArgs", "kernel arguments", edits.CHANGED)] = ()
    patches: tuple[dict[str, Any], ...] = ()  # in the cascade's order
    schematic: str  # the canonical YAML
    schematic_id: str
    installer: str


class Node(Frozen):
    name: str
    pool: str
    role: Annotated[Role, Edit("rebuild", "pools.NAME.role")]
    generation: Annotated[int, Edit("rebuild", "pools.NAME.nodes.NAME.generation")] = 1
    birth: str  # a digest of all that only a rebuild can change; the machine is replaced when it differs
    address: Annotated[str, Edit("rebuild", "pools.NAME.firstAddress", "address")]
    address6: Annotated[str | None, Edit("rebuild", "pools.NAME.firstAddress6", "IPv6 address")] = None
    mac: Annotated[str, Edit("rebuild", "pools.NAME.nodes.NAME.mac", "MAC address")]
    host: Annotated[
        str | None, Edit("rebuild", "pools.NAME.nodes.NAME.host", note="or a pool's `hosts` that drop it")
    ] = None
    vm_id: Annotated[int | None, Edit("rebuild", "pools.NAME.firstVmId", "VM id")] = None
    datastore: Annotated[str | None, Edit("rebuild", "datastore")] = None
    cpu: Annotated[int, Edit("restart", "cpu")]
    memory_mib: Annotated[int, Edit("restart", "memory", show=arrow(size))]
    disk_gib: Annotated[int, Edit("update", "disk", show=arrow("{}Gi".format))]
    disks: Annotated[
        tuple[Disk, ...],
        Edit(
            "rebuild",
            "disks",
            "data disks",
            edits.CHANGED,
            of=lambda node: {it.name: it.mount or "" for it in node.disks},
            note="a name or `mount`",
        ),
        Edit(
            "update",
            "disks.NAME.size",
            "disk",
            edits.growth,
            of=lambda node: {it.name: it.size_gib for it in node.disks},
        ),
    ] = ()
    devices: Annotated[tuple[Device, ...], Edit("rebuild", "devices", show=edits.CHANGED)] = ()
    nics: Annotated[tuple[Nic, ...], Edit("rebuild", "nics", "extra network cards", edits.CHANGED)] = ()
    bandwidth: Annotated[Bandwidth | None, Edit("update", "bandwidth", "bandwidth limits", just())] = None
    # the user's, with region and zone on Proxmox
    labels: Annotated[dict[str, str], Edit("update", "labels", show=keys)] = {}
    # the user's, with the control-plane taint where there are workers
    taints: Annotated[tuple[Taint, ...], Edit("update", "taints", show=edits.taints)] = ()
    provider_id: str | None = None
    # without the "v"
    kubernetes_version: Annotated[str | None, Edit("upgrade", "cluster.kubernetesVersion", "Kubernetes")] = None
    # None on Docker
    image: Annotated[Image | None, Edit("new machines only", "image", show=just(), of=edits.chosen_image)] = None
    talos: Annotated[
        NodeTalos | None,
        edits.patches("update", "those that Talos applies live"),
        edits.patches("restart", "the others, and a control plane's for `cluster.apiServer` and `cluster.etcd`"),
    ] = None

    @property
    def is_control_plane(self) -> bool:
        return self.role == "control-plane"

    def takes_pods(self, tolerated: str | None = None) -> bool:
        """Whether a pod may be scheduled here that tolerates at most the taint with this key."""
        return all(taint.key == tolerated or taint.effect == "PreferNoSchedule" for taint in self.taints)

    def exclusive(self) -> Iterator[tuple[str, str]]:
        """What no other node may have, in words, each after the setting that gives it."""
        for key, what, value in (
            ("firstAddress", "address", self.address),
            ("firstAddress6", "address", self.address6),
            ("firstVmId", "VM id", self.vm_id),
            (f"nodes.{self.name}.mac", "MAC address", self.mac),
            *(("nics", "address", nic.address) for nic in self.nics),
            *(("devices", "device", f"{each.address} of {self.host}") for each in self.devices if each.address),
        ):
            if value:
                yield key, f"the {what} {value}"


class Proxmox(Frozen):
    endpoint: str  # https://host:port, with no path
    insecure: bool = False
    ca_file: str | None = None
    image_datastore: Annotated[str, Edit("new machines only", "proxmox.imageDatastore")] = "local"
    parallel_creates: int = 2  # per host; more run into storage lock timeouts
    cpu_type: Annotated[str, Edit("restart", "proxmox.vm.cpuType")] = "x86-64-v2-AES"
    machine: Annotated[str, Edit("rebuild", "proxmox.vm.machine", "machine type")] = "q35"
    bios: Annotated[Literal["seabios", "ovmf"], Edit("rebuild", "proxmox.vm.bios", "BIOS")] = "seabios"
    tags: Annotated[tuple[str, ...], Edit("update", "proxmox.vm.tags", show=just())] = ()
    startup_order: Annotated[
        int | None,
        Edit("update", "proxmox.vm.startupOrder", "start-up order", edits.unless_removed),
        Edit("new machines only", "proxmox.vm.startupOrder", "start-up order", edits.removed, note="its removal"),
    ] = None


class Libvirt(Frozen):
    hosts: dict[str, str]  # name: URI
    # the storage pool; made as a directory pool when missing
    pool: Annotated[str, Edit("fixed", "libvirt.pool")] = "kubewright"
    virtualization: Annotated[
        Literal["auto", "kvm", "qemu"],
        Edit("restart", "libvirt.virtualization", show=edits.unless_auto),
        Edit("new machines only", "libvirt.virtualization", show=edits.to_auto, note="to `auto`"),
    ] = "auto"


class Docker(Frozen):
    """Containers on the engine that the `docker` command talks to."""


class Network(Frozen):
    cni: Annotated[Literal["cilium", "bridge", "none"], Edit("fixed", "network.cni")] = "cilium"
    subnet: Annotated[
        str,
        Edit("rebuild", "network.subnet", "prefix length", of=lambda it: it.prefix, fact="prefix"),
        edits.on_own_network("subnet"),
    ]
    gateway: Annotated[str, Edit("rebuild", "network.gateway"), edits.on_own_network("gateway")]
    subnet6: Annotated[
        str | None,
        Edit("rebuild", "network.subnet6", "IPv6 prefix length", of=lambda it: it.prefix6, fact="prefix6"),
        edits.on_own_network("subnet6"),
    ] = None
    gateway6: Annotated[
        str | None, Edit("rebuild", "network.gateway6", "IPv6 gateway"), edits.on_own_network("gateway6")
    ] = None
    vip: Annotated[str | None, Edit("fixed", "network.vip")] = None
    # the first is the primary family
    pods: Annotated[tuple[str, ...], Edit("fixed", "network.pods", when=edits.has_pods())]
    services: Annotated[tuple[str, ...], Edit("fixed", "network.services", when=edits.has_pods())]
    node_mask4: Annotated[int, Edit("fixed", "network.nodeMask.ipv4", when=edits.has_pods("."))] = 24
    node_mask6: Annotated[int, Edit("fixed", "network.nodeMask.ipv6", when=edits.has_pods(":"))] = 64
    load_balancers: tuple[str, ...] = ()  # each a CIDR or "first-last"
    # None: a network of our own (libvirt, Docker)
    bridge: Annotated[str | None, Edit("rebuild", "network.bridge"), edits.on_own_network("bridge")] = None
    vlan: Annotated[int | None, Edit("rebuild", "network.vlan", "VLAN")] = None
    mtu: Annotated[
        int | None, Edit("rebuild", "network.mtu", "MTU", arrow(unset="default")), edits.on_own_network("mtu")
    ] = None
    dns: Annotated[tuple[str, ...], Edit("update", "network.dns", "name servers", just())] = ()
    domain: Annotated[str | None, Edit("update", "network.domain", "search domain", just())] = None

    @property
    def prefix(self) -> int:
        return ip_network(self.subnet).prefixlen

    @property
    def prefix6(self) -> int | None:
        return ip_network(self.subnet6).prefixlen if self.subnet6 else None


class Rollout(Frozen):
    batch: int = 1
    hold: tuple[str, ...] = ()
    missed: dict[str, dict[str, Action]] = {}  # by held node: cluster-wide settings that were edited meanwhile
    gate: str | None = None
    allow_data_loss: tuple[str, ...] = ()  # nodes whose data disks and host-local volumes may go
    timeout: int = 900  # seconds for one node to boot, join or come back
    drain_timeout: int = 300
    health_timeout: int = 120  # seconds that a gate waits for the other nodes


class Chart(Frozen):
    repo: str | None = None  # None: `chart` is a local path or an oci:// reference
    chart: str
    version: Annotated[
        str | None, Edit("upgrade", "addons.charts.NAME.version", show=arrow(unset="local"), note="of any add-on")
    ] = None
    namespace: Annotated[
        str, Edit("rebuild", "addons.charts.NAME.namespace", show=edits.reinstalled, note="of any add-on")
    ]
    values: dict[str, Any] = {}
    install_only: bool = False
    privileged: bool = False  # its namespace admits privileged pods
    depends_on: tuple[str, ...] = ()  # releases that must be up first
    on_control_planes: bool = False  # a correction: its Deployments may run there when no worker takes them


class Cilium(Chart):
    hubble: bool = True
    gateway_api: bool = False
    gateway_crds: str | None = None  # a URL or path, in place of the pinned release
    via_vip: bool = False  # a correction: it reaches the API as the nodes do, and not by the endpoint
    unusable: tuple[str, ...] = ()  # a correction: the subnet's own addresses, which the pool leaves out
    beside_kube_proxy: bool = False  # the cluster is known to have had kube-proxy from its start

    @property
    def replaces_kube_proxy(self) -> bool:
        return self.values.get("kubeProxyReplacement") not in (False, "false")


class StorageClass(Frozen):
    storage: str
    default: bool = False
    fstype: Literal["ext4", "xfs"] = "ext4"
    reclaim_policy: Literal["Delete", "Retain"] = "Delete"
    parameters: dict[str, str] = {}


class Csi(Chart):
    region: str
    storage_classes: dict[str, StorageClass]


class Queue(Frozen):
    weight: int = 1
    reclaimable: bool = True
    capability: dict[str, str] = {}


class Volcano(Chart):
    queues: dict[str, Queue] = {}


class Addons(Frozen):
    cilium: Cilium | None = None  # set whenever the CNI is Cilium
    csi: Csi | None = None
    metrics_server: Chart | None = None
    volcano: Volcano | None = None
    charts: dict[str, Chart] = {}

    def releases(self) -> dict[str, Chart]:
        """Every Helm release, by its name."""
        own = {
            "cilium": self.cilium,
            "proxmox-csi": self.csi,
            "metrics-server": self.metrics_server,
            "volcano": self.volcano,
        }
        return {name: chart for name, chart in own.items() if chart} | self.charts


@dataclass(frozen=True)
class Origins:
    """Where settings were written, for messages. Plans that differ only in this are equal, so a move starts no run."""

    # By the key of a pool or node, then by setting: the level that gave it, unless that is the pool.
    owners: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)
    # By key: Kubernetes' settings in a stack of machines only. None where that was not recorded.
    unused: dict[str, str] | None = field(default=None, compare=False)
    # What YAML read otherwise than the file has it. Never stored.
    misread: Annotated[tuple[Mistake, ...], Field(exclude=True)] = field(default=(), compare=False)


class Plan(Frozen):
    format: Literal[1] = 1
    name: Annotated[str, Edit("fixed", "cluster.name")]
    distribution: Annotated[str, Field(pattern=f"^({'|'.join(DISTRIBUTIONS)})$"), Edit("fixed", "cluster.distribution")]
    kubernetes_version: str | None = None
    # https://host:port; None without Kubernetes
    endpoint: Annotated[
        str | None, Edit("fixed", "cluster.endpoint", when=lambda old, new: old.network.vip == new.network.vip)
    ] = None
    talos_factory: str = "https://factory.talos.dev"
    kubernetes_downloads: str = "https://dl.k8s.io/release"  # holds vX.Y.Z/bin/linux/ARCH/{kubeadm,kubeadm.sha256,...}
    registry_mirrors: Annotated[
        dict[str, tuple[str, ...]], Edit("update", "cluster.registryMirrors", "registry mirrors", just())
    ] = {}
    ssh_keys: Annotated[tuple[str, ...], Edit("update", "cluster.sshKeys", "SSH keys", just())] = ()
    cloud_init: Annotated[
        dict[str, Any],
        AfterValidator(as_meant),
        Edit("new machines only", "cluster.cloudInit", show=cloud_init_edits.unreached, note="the rest, and removals"),
    ] = {}
    # by node: the entries of `cloud_init` that the steps apply
    cloud_init_due: Annotated[
        dict[str, tuple[str, ...]],
        Edit(
            "update",
            "cluster.cloudInit",
            show=cloud_init_edits.applied,
            of=lambda plan: plan.cloud_init,
            note="files, packages, users, keys and the time zone",
        ),
    ] = {}
    proxmox: Proxmox | None = None
    libvirt: Libvirt | None = None
    docker: Docker | None = None
    network: Network
    # control planes first, then by pool and number
    nodes: Annotated[tuple[Node, ...], Edit("fixed", "proxmox.region", of=lambda plan: plan.region)]
    rollout: Rollout = Rollout()
    addons: Addons = Addons()
    origins: Origins = Origins()

    @property
    def backend(self) -> str:
        return next((name for name in BACKENDS if getattr(self, name)), "docker")

    @property
    def backend_spec(self) -> BackendSpec:
        return BACKENDS[self.backend]

    @property
    def distribution_spec(self) -> DistributionSpec:
        return DISTRIBUTIONS[self.distribution]

    @property
    def has_kubernetes(self) -> bool:
        return self.distribution_spec.kubernetes

    @property
    def control_planes(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.is_control_plane)

    @property
    def workers(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if not node.is_control_plane)

    @property
    def has_kube_proxy(self) -> bool:
        return not (self.addons.cilium and self.addons.cilium.replaces_kube_proxy)

    @property
    def region(self) -> str:
        """Held nodes may be all there are, so the CSI's word counts too."""
        regions = {node.provider_id.split("/")[2] for node in self.nodes if node.provider_id}
        return " and ".join(sorted(regions | ({self.addons.csi.region} if self.addons.csi else set())))

    def key(self, node: Node, setting: str) -> str:
        """The key under which the user wrote a node's setting, such as `profiles.small.disk` for `disk`."""
        pool, owners = f"pools.{node.pool}", self.origins.owners
        found = owners.get(f"{pool}.nodes.{node.name}", owners.get(pool, {}))
        return f"{found.get(setting, pool)}.{setting}"

    def node(self, name: str) -> Node | None:
        return next((node for node in self.nodes if node.name == name), None)
