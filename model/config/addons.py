"""The section `addons`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from kubewright.model.config.addresses import url
from kubewright.model.config.kubernetes_yaml import InlineObjects, ObjectsFile, ValuesFile
from kubewright.model.config.section import Section
from kubewright.model.config.values import (
    DNS_LABEL,
    ChartVersion,
    Data,
    Flag,
    Kind,
    Many,
    Name,
    Scalar,
    Storage,
    Text,
    choice,
    flag,
    matching,
    plain,
    short_name,
    whole,
)
from kubewright.model.merge import merge
from kubewright.model.plan.addons import Stage

Repo = Annotated[str, url("https", "http", "oci", example="https://charts.example.org")]
ObjectName = Annotated[
    str,
    matching("name", rf"{DNS_LABEL}(\.{DNS_LABEL})*", "is not a valid name; use lower-case letters, digits, `-`, `.`"),
]
ReleaseName = Annotated[str, short_name(53, "is not a release's name")]
_QUANTITY = matching("quantity", r"[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE])?", "is not a quantity; write 8 or 16Gi")
Quantity = Annotated[str, Kind("quantity", lambda value: _QUANTITY(str(value)), type=["string", "number"])]

_REPO = "The chart repository, or a mirror of it: `https://` or `oci://`."
_CHART = "The chart's name there, or an `oci://` reference, or a local path that starts with `./`."
_VERSION = "The chart's exact version."
_OWN_VERSION = f"{_VERSION} The default is for a first install: without this key, a stack keeps the version it has."
_NAMESPACE = "The release's namespace."
_INSTALL_ONLY = "Installs it once and then leaves it alone, for a tool such as Argo CD to take over."


def _switch(value: Any) -> Any:
    if value is None:
        raise ValueError("does not say whether to install it; write true or false")
    if isinstance(value, bool | str):
        return {} if flag(value) else None
    return value


class ChartConfig(Section):
    repo: Repo | None = Field(None, description=_REPO)
    chart: Text | None = Field(None, description=f"{_CHART} Default: the release's name.")
    version: ChartVersion | None = Field(None, description=f"{_VERSION} Required unless the chart is local.")
    namespace: Name | None = Field(None, description=f"{_NAMESPACE} Default: the release's name.")
    values_files: Many[ValuesFile] = Field((), description="Files of Helm values. Each is merged over the one before.")
    values: Data = Field({}, description="Helm values, merged last.")
    install_only: Flag = Field(False, description=_INSTALL_ONLY)

    @property
    def merged(self) -> dict[str, Any]:
        return dict(plain(merge(*self.values_files, self.values)))


class UserRelease(Section):
    stage: Annotated[Stage, choice("network", "last")] = Field(
        "last", description="`network` installs it before Cilium and before the nodes join: for a CNI, or for CRDs."
    )
    privileged: Flag = Field(
        False, description="Lets its namespace run privileged pods, which Talos otherwise refuses."
    )
    depends_on: Many[Name] = Field((), description="Releases to install first, such as `proxmox-csi` or one of yours.")


class UserChart(UserRelease, ChartConfig):
    pass


class ManifestsConfig(UserRelease):
    files: Many[ObjectsFile] = Field((), description="YAML or JSON files of objects, or folders of them.")
    inline: Many[InlineObjects] = Field((), description="Objects, as mappings or as YAML text. Values may be secret.")
    namespace: Name = Field("default", description="For objects that name none, and for the release's record.")
    install_only: Flag = Field(False, description=_INSTALL_ONLY)


class OwnChart(ChartConfig):
    short_form = "boolean"


class CiliumConfig(OwnChart):
    repo: Repo = Field("https://helm.cilium.io", description=_REPO)
    chart: Text = Field("cilium", description=_CHART)
    version: ChartVersion = Field("1.20.2", description=_OWN_VERSION)
    namespace: Name = Field("kube-system", description=_NAMESPACE)
    hubble: Flag = Field(True, description="Runs Hubble, Cilium's flow observer.")
    gateway_api: Flag = Field(
        False, description="Turns on the Gateway API, with its CRDs. So does `gatewayAPI.enabled` in `values`."
    )
    gateway_crds: Text | None = Field(
        None,
        description="A URL, file or folder with those CRDs, in place of the pinned ones; `none` leaves them to you.",
    )


class StorageClassConfig(Section):
    storage: Storage = Field(description="The Proxmox storage that holds its volumes.")
    default: Flag = Field(False, description="Makes it the cluster's default class.")
    fstype: Annotated[Literal["ext4", "xfs"], choice("ext4", "xfs")] = Field("ext4", description="The file system.")
    reclaim_policy: Annotated[Literal["Delete", "Retain"], choice("Delete", "Retain")] = Field(
        "Delete", description="What happens to a volume when its claim goes."
    )
    parameters: dict[str, Scalar] = Field({}, description="More parameters of the CSI, such as `cache` or `ssd`.")


class CsiConfig(OwnChart):
    repo: Repo = Field("oci://ghcr.io/sergelogvinov/charts", description=_REPO)
    chart: Text = Field("proxmox-csi-plugin", description=_CHART)
    version: ChartVersion = Field("0.5.9", description=_OWN_VERSION)
    namespace: Name = Field("csi-proxmox", description=_NAMESPACE)
    storage_classes: dict[ObjectName, StorageClassConfig] = Field(
        description="StorageClasses by name, such as {fast: {storage: local-zfs}}."
    )


class MetricsServerConfig(OwnChart):
    repo: Repo = Field("https://kubernetes-sigs.github.io/metrics-server", description=_REPO)
    chart: Text = Field("metrics-server", description=_CHART)
    version: ChartVersion = Field("3.13.1", description=_OWN_VERSION)
    namespace: Name = Field("kube-system", description=_NAMESPACE)


class QueueConfig(Section):
    weight: Annotated[int, whole(1, 65535)] = Field(1, description="The queue's share, relative to the others.")
    reclaimable: Flag = Field(
        True,
        description="Lets other queues take back what this one uses beyond its share. "
        "Only the scheduler's `reclaim` action does that, and it is [off by default](addons.md#volcano).",
    )
    capability: dict[str, Quantity] = Field({}, description="Upper limits by resource, such as `cpu: 8`.")


class VolcanoConfig(OwnChart):
    repo: Repo = Field("https://volcano-sh.github.io/helm-charts", description=_REPO)
    chart: Text = Field("volcano", description=_CHART)
    version: ChartVersion = Field("1.15.0", description=_OWN_VERSION)
    namespace: Name = Field("volcano-system", description=_NAMESPACE)
    queues: dict[ObjectName, QueueConfig] = Field({}, description="Queues, by name.")


def _cilium_switch(value: Any) -> Any:
    if (value := _switch(value)) is None:
        raise ValueError("does not turn Cilium off; set network.cni to none, bridge or flannel")
    return value


class AddonsConfig(Section):
    switches = frozenset({"csi", "metricsServer", "volcano"})

    cilium: Annotated[CiliumConfig | None, BeforeValidator(_cilium_switch)] = Field(
        None, description="Settings for Cilium, which is installed whenever it is the CNI."
    )
    csi: Annotated[CsiConfig | None, BeforeValidator(_switch)] = Field(
        None, description="Installs the Proxmox CSI, for volumes on Proxmox storage."
    )
    metrics_server: Annotated[MetricsServerConfig | None, BeforeValidator(_switch)] = Field(
        None, description="Installs metrics-server. `{}` or `true` is enough."
    )
    volcano: Annotated[VolcanoConfig | None, BeforeValidator(_switch)] = Field(
        None, description="Installs the Volcano batch scheduler. `{}` or `true` is enough."
    )
    charts: dict[ReleaseName, UserChart] = Field({}, description="Your own Helm releases, by name.")
    manifests: dict[ReleaseName, ManifestsConfig] = Field(
        {}, description="Sets of plain objects, by name. Each is updated and pruned as a Helm release."
    )
