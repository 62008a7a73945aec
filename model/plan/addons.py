"""What is installed into the cluster."""

from typing import Annotated, Any, Literal

from kubewright.model import edits
from kubewright.model.effects import Edit, arrow
from kubewright.model.plan.base import Frozen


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
