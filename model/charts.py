"""The built-in charts and their versions."""

from collections.abc import Iterator
from typing import NamedTuple

from kubewright.model.config.addons import CiliumConfig, CsiConfig, MetricsServerConfig, OwnChart, VolcanoConfig
from kubewright.model.plan import Plan
from kubewright.model.versions import Minor, dotted, minor, order


class BuiltIn(NamedTuple):
    key: str  # in the stack file
    field: str  # of the section `addons`, and of the Plan's
    config: type[OwnChart]
    first_default: str  # the oldest version that a stack file without one can have installed
    kubernetes: dict[Minor, tuple[Minor, Minor | None]]  # by the chart's minor: the oldest and newest that it supports

    @property
    def default(self) -> str:
        return str(self.config.model_fields["version"].default)


# From Cilium's compatibility.rst, and the READMEs of metrics-server and Volcano.
_CILIUM: dict[Minor, tuple[Minor, Minor | None]] = {
    (1, 18): ((1, 30), (1, 33)),
    (1, 20): ((1, 33), (1, 36)),
}
_VOLCANO: dict[Minor, tuple[Minor, Minor | None]] = {
    (1, 13): ((1, 23), (1, 33)),
    (1, 14): ((1, 23), (1, 34)),
    (1, 15): ((1, 23), (1, 35)),
}
BUILT_IN = {  # by release
    "cilium": BuiltIn("addons.cilium", "cilium", CiliumConfig, "1.20.0", _CILIUM),
    "proxmox-csi": BuiltIn("addons.csi", "csi", CsiConfig, "0.5.9", {}),
    "metrics-server": BuiltIn(
        "addons.metricsServer", "metrics_server", MetricsServerConfig, "3.13.1", {(3, 13): ((1, 31), None)}
    ),
    "volcano": BuiltIn("addons.volcano", "volcano", VolcanoConfig, "1.15.0", _VOLCANO),
}


def _managed(plan: Plan) -> Iterator[tuple[str, BuiltIn, str]]:
    """The built-in releases whose running version the Plan knows."""
    for name, chart in plan.addons.releases().items():
        if name in BUILT_IN and chart.version and not chart.install_only:
            yield name, BUILT_IN[name], chart.version


def newer_defaults(plan: Plan) -> list[str]:
    """The built-in charts of which a new stack would get a later version."""
    return [
        f"{name} is at {version}, and new stacks get {own.default}; set {own.key}.version to upgrade"
        for name, own, version in _managed(plan)
        if order(version) < order(own.default)
    ]


def unsupported(plan: Plan) -> Iterator[str]:
    if not plan.kubernetes_version:
        return
    running = minor(plan.kubernetes_version)
    for name, own, version in _managed(plan):
        oldest, newest = own.kubernetes.get(minor(version), (running, None))
        if not oldest <= running <= (newest or running):
            span = f"{dotted(oldest)} to {dotted(newest)}" if newest else f"{dotted(oldest)} and later"
            yield (
                f"{own.key}.version: {name} {version} is made for Kubernetes {span}, not {dotted(running)}; "
                "pick versions that go together"
            )
