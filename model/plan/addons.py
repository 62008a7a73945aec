"""What is installed into the cluster."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from kubewright.model import edits
from kubewright.model.effects import Edit, arrow
from kubewright.model.plan.base import Frozen

Stage = Literal["network", "last"]
# How the ids of objects start that others need first, and whose deletion would take others along.
DEFINITIONS = ("Namespace ", "CustomResourceDefinition.apiextensions.k8s.io ")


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
    stage: Stage = "last"  # of a release of the user's


@dataclass(frozen=True, repr=False)
class Bodies:
    """The objects of files, by id. Not stored: every step's input holds the Plan, and CRDs run to megabytes."""

    by_id: dict[str, Any] = field(default_factory=dict, compare=False)


class Manifests(Chart):
    """Plain objects, which become a release too."""

    chart: str = "manifests"
    objects: dict[str, dict[str, Any] | str] = {}  # by id: an inline object, or the digest of one from a file
    bodies: Bodies = Field(Bodies(), exclude=True)

    def body(self, name: str) -> dict[str, Any]:
        """Not for a stored Plan."""
        found = self.objects[name]
        return found if isinstance(found, dict) else self.bodies.by_id[name]

    def place(self, name: str) -> str:
        """An id, with the set's namespace where the object names none."""
        return name if "/" in name else name.replace(" ", f" {self.namespace}/", 1)

    @property
    def definitions(self) -> list[str]:
        return [name for name in self.objects if name.startswith(DEFINITIONS)]

    @property
    def members(self) -> list[str]:
        """The objects that come and go with the release."""
        return [name for name in self.objects if not name.startswith(DEFINITIONS)]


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
    manifests: dict[str, Manifests] = {}

    def users(self) -> dict[str, Chart]:
        """The releases that are not built in."""
        return {**self.charts, **self.manifests}

    @property
    def brings_network(self) -> bool:
        """Whether a release of the user's may be the pod network."""
        early = (each for each in self.users().values() if each.stage == "network")
        return any(not isinstance(each, Manifests) or each.members for each in early)

    def releases(self) -> dict[str, Chart]:
        """Every Helm release, by its name."""
        own = {
            "cilium": self.cilium,
            "proxmox-csi": self.csi,
            "metrics-server": self.metrics_server,
            "volcano": self.volcano,
        }
        return {name: chart for name, chart in own.items() if chart} | self.users()
