"""The arguments of a machine config component that stands alone: those keys of a stack file that reach a config."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Required, TypedDict

from pulumi import Input

from kubewright.components.inputs import UNKNOWN, Resolved, resolve
from kubewright.model.config.values import Sealed
from kubewright.model.errors import ConfigError

Document = Input[Mapping[str, Any] | str]
Texts = Input[Sequence[Input[str]]]


class ClusterSection(TypedDict, total=False):
    name: Input[str]
    kubernetesVersion: Required[Input[str]]
    endpoint: Input[str]
    scheduleOnControlPlanes: Input[bool]


class NetworkSection(TypedDict, total=False):
    subnet: Required[Input[str]]
    gateway: Required[Input[str]]
    subnet6: Input[str]
    gateway6: Input[str]
    cni: Input[Literal["cilium", "flannel", "none"]]
    pods: Texts
    services: Texts
    nodeMask: Input[Mapping[str, Input[int]]]
    mtu: Input[int]
    dns: Texts
    domain: Input[str]


class NodeSection(TypedDict, total=False):
    absent: Input[bool]
    mac: Input[str]


class PoolSection(TypedDict, total=False):
    role: Required[Input[Literal["control-plane", "worker"]]]
    count: Required[Input[int]]
    firstAddress: Required[Input[str]]
    firstAddress6: Input[str]
    labels: Input[Mapping[str, Input[str]]]
    taints: Texts
    nodes: Mapping[str, NodeSection]


@dataclass(frozen=True)
class Sections:
    """The TypedDicts that say which keys have an effect."""

    cluster: type
    network: type
    pool: type


_PATCHES = ("cluster.talos.patches.*", "pools.*.talos.patches.*")
_STAND_INS: dict[str, Any] = {
    **{f"{patch}.*": UNKNOWN for patch in _PATCHES},
    **{patch: {"machine": {}} for patch in _PATCHES},
    "cluster.cloudInit.*": UNKNOWN,
    "cluster.cloudInit": {},
    "pools.*.nodes.*.mac": None,
}


def read(args: Any, sections: Sections) -> Resolved[dict[str, Any]]:
    given = resolve(dict(vars(args)), stand_ins=_STAND_INS)
    if problems := list(_problems(given.value, sections)):
        raise ConfigError(problems)
    return given


def _problems(given: dict[str, Any], sections: Sections) -> Iterator[str]:
    found = {name: (given[name], getattr(sections, name)) for name in ("cluster", "network")}
    for name, pool in _entries(given["pools"]):
        found[f"pools.{name}"] = pool, sections.pool
        for node, own in _entries(dict(_entries(pool)).get("nodes")):
            found[f"pools.{name}.nodes.{node}"] = own, NodeSection
    for place, (section, kind) in found.items():
        known = kind.__annotations__
        for key in (key for key, _ in _entries(section) if key not in known):
            yield f"{place}.{key}: is no setting of a machine config; remove it, or use one of {', '.join(known)}"
    if dict(_entries(given["network"])).get("cni") == "bridge":
        yield "network.cni: bridge needs the steps of a Cluster; use cilium or none"


def _entries(section: Any) -> list[tuple[str, Any]]:
    """The planner says what is wrong with one that is no mapping."""
    return list(section.items()) if isinstance(section, dict) else []


def as_stack_config(given: Mapping[str, Any], distribution: str) -> dict[str, Any]:
    """With what the planner needs to know of machines, none of which reaches a config."""

    def plus(section: Any, more: dict[str, Any]) -> Any:
        return section | more if isinstance(section, dict) else section

    pools = {name: plus(pool, {"cpu": 4, "memory": "8Gi", "disk": "40Gi"}) for name, pool in _entries(given["pools"])}
    return {
        "cluster": plus(given["cluster"], {"distribution": distribution, "image": {"path": "elsewhere.qcow2"}}),
        "libvirt": {"hosts": {"elsewhere": "qemu:///system"}},
        "network": plus(given["network"], {"bridge": "br0"}),
        "pools": pools or given["pools"],
    }


def sealed(given: Resolved[dict[str, Any]]) -> dict[str, Any]:
    """The arguments as a stack file would hold them."""

    def walk(value: Any, place: str) -> Any:
        if place in given.secrets:
            return Sealed("[secret 00000000]")
        if isinstance(value, dict):
            return {key: walk(each, f"{place}.{key}") for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [walk(each, f"{place}.{index}") for index, each in enumerate(value)]
        return value

    return {name: walk(section, name) for name, section in given.value.items()}
