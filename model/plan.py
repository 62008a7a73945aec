"""The Plan: a stack file with every default filled in and every node spelled out.

Plans are stored in the stack's state and in backups, so a new field needs a default and no field may be renamed.
"""

from ipaddress import ip_network
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, BackendSpec, DistributionSpec
from kubewright.model.specs import Action as Action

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
    version: str
    extensions: tuple[str, ...] = ()
    patches: tuple[dict[str, Any], ...] = ()  # the cluster's, then the pool's
    schematic: str  # the canonical YAML
    schematic_id: str
    installer: str


class Node(Frozen):
    name: str
    pool: str
    role: Role
    generation: int = 1
    birth: str  # a digest of all that only a rebuild can change; the machine is replaced when it differs
    address: str
    address6: str | None = None
    mac: str
    host: str | None = None
    vm_id: int | None = None
    datastore: str | None = None
    cpu: int
    memory_mib: int
    disk_gib: int
    disks: tuple[Disk, ...] = ()
    devices: tuple[Device, ...] = ()
    nics: tuple[Nic, ...] = ()
    bandwidth: Bandwidth | None = None
    labels: dict[str, str] = {}  # the user's, with region and zone on Proxmox
    taints: tuple[Taint, ...] = ()  # the user's, with the control-plane taint where there are workers
    provider_id: str | None = None
    kubernetes_version: str | None = None  # without the "v"
    image: Image | None = None  # None on Docker
    talos: NodeTalos | None = None

    @property
    def is_control_plane(self) -> bool:
        return self.role == "control-plane"

    def takes_pods(self, tolerated: str | None = None) -> bool:
        """Whether a pod may be scheduled here that tolerates at most the taint with this key."""
        return all(taint.key == tolerated or taint.effect == "PreferNoSchedule" for taint in self.taints)


class Proxmox(Frozen):
    endpoint: str  # https://host:port, with no path
    insecure: bool = False
    ca_file: str | None = None
    image_datastore: str = "local"
    parallel_creates: int = 2  # per host; more run into storage lock timeouts
    cpu_type: str = "x86-64-v2-AES"
    machine: str = "q35"
    bios: Literal["seabios", "ovmf"] = "seabios"
    tags: tuple[str, ...] = ()
    startup_order: int | None = None


class Libvirt(Frozen):
    hosts: dict[str, str]  # name: URI
    pool: str = "kubewright"  # the storage pool; made as a directory pool when missing
    virtualization: Literal["auto", "kvm", "qemu"] = "auto"


class Docker(Frozen):
    """Containers on the engine that the `docker` command talks to."""


class Network(Frozen):
    cni: Literal["cilium", "bridge", "none"] = "cilium"
    subnet: str
    gateway: str
    subnet6: str | None = None
    gateway6: str | None = None
    vip: str | None = None
    pods: tuple[str, ...]  # the first is the primary family
    services: tuple[str, ...]
    node_mask4: int = 24
    node_mask6: int = 64
    load_balancers: tuple[str, ...] = ()  # each a CIDR or "first-last"
    bridge: str | None = None  # None: a network of our own (libvirt, Docker)
    vlan: int | None = None
    mtu: int | None = None
    dns: tuple[str, ...] = ()
    domain: str | None = None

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
    version: str | None = None
    namespace: str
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


class Plan(Frozen):
    format: Literal[1] = 1
    name: str
    distribution: Annotated[str, Field(pattern=f"^({'|'.join(DISTRIBUTIONS)})$")]
    kubernetes_version: str | None = None
    endpoint: str | None = None  # https://host:port; None without Kubernetes
    talos_factory: str = "https://factory.talos.dev"
    kubernetes_downloads: str = "https://dl.k8s.io/release"  # holds vX.Y.Z/bin/linux/ARCH/{kubeadm,kubeadm.sha256,...}
    registry_mirrors: dict[str, tuple[str, ...]] = {}
    ssh_keys: tuple[str, ...] = ()
    cloud_init: dict[str, Any] = {}
    proxmox: Proxmox | None = None
    libvirt: Libvirt | None = None
    docker: Docker | None = None
    network: Network
    nodes: tuple[Node, ...]  # control planes first, then by pool and number
    rollout: Rollout = Rollout()
    addons: Addons = Addons()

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

    def node(self, name: str) -> Node | None:
        return next((node for node in self.nodes if node.name == name), None)
