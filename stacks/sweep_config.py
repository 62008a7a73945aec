"""Turns what an experiment passes into the config of a stack in a folder of its own."""

import os
import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network
from typing import Any

import yaml

from kubewright.model.config.problems import show
from kubewright.model.config.stack import NAMESPACE
from kubewright.model.errors import ConfigError
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS
from kubewright.model.words import either

Sections = dict[str, Any]
_FIRST_NODE = 11
_KUBERNETES = "kubernetes"
_OF_KUBERNETES = {
    "cluster": ("kubernetesVersion", "kubernetesDownloads", "endpoint", "registryMirrors", "scheduleOnControlPlanes"),
    "network": ("vip", "cni", "pods", "services", "nodeMask", "loadBalancers", "bgp"),
    "proxmox": ("region",),
}


def _plain(value: Any) -> Any:
    """A deep copy in built-in types. Reading Hydra's config this way resolves its interpolations."""
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in value}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Dumper(yaml.SafeDumper):
    """Pulumi takes more text for a number than PyYAML does, such as 12345e6, and 1.0 for 1."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile("[-+.0-9]"), None)
_Dumper.add_representer(float, lambda to, it: to.represent_int(int(it)) if it.is_integer() else to.represent_float(it))


def stack_file(config: Mapping[str, Any]) -> str:
    return yaml.dump({"config": config}, Dumper=_Dumper)


def _within(section: Any, *keys: str) -> dict[str, Any]:
    """A mapping at that path, or else one that belongs to nothing: reporting a wrong shape is the model's job."""
    for key in keys:
        section = section.get(key) if isinstance(section, dict) else None
    return section if isinstance(section, dict) else {}


def _levels(sections: Sections) -> list[dict[str, Any]]:
    """Wherever a node's settings may be given."""
    pools = [*map(_within, _within(sections, "pools").values())]
    nodes = [node for pool in pools for node in _within(pool, "nodes").values()]
    return [*map(_within, (sections.get("cluster"), *_within(sections, "profiles").values(), *pools, *nodes))]


def _choose(sections: Sections, scheduler: str) -> None:
    """Each distribution without Kubernetes is a scheduler of its own, under its name."""
    others = [name for name, spec in DISTRIBUTIONS.items() if spec.clustered and not spec.kubernetes]
    if scheduler not in (known := [_KUBERNETES, *others]):
        raise ConfigError([f"scheduler: {show(scheduler)} is not known; use {either(known)}"])
    cluster = sections["cluster"] = sections.get("cluster") or {}
    if not isinstance(cluster, dict):
        return
    spec = DISTRIBUTIONS.get(str(cluster.get("distribution")))
    if scheduler != _KUBERNETES:
        spec = DISTRIBUTIONS[scheduler]
        sections.pop("addons", None)
        for name, keys in _OF_KUBERNETES.items():
            for key in keys:
                _within(sections, name).pop(key, None)
    elif not (spec and spec.kubernetes):
        fix = either(name for name, each in DISTRIBUTIONS.items() if each.kubernetes)
        raise ConfigError([f"cluster.distribution: the scheduler {_KUBERNETES} needs {fix}; name one"])
    cluster["distribution"] = spec.name
    for level in _levels(sections):
        for key in [key for key in level if not spec.takes(key) or (key == "taints" and not spec.kubernetes)]:
            del level[key]


def _anchor_paths(sections: Sections) -> None:
    """The user's paths start from the current folder, which is not the project's."""
    addons = _within(sections, "addons")
    charts = [*(_within(addons, name) for name in addons), *map(_within, _within(addons, "charts").values())]
    levels = _levels(sections)
    places = [*((_within(level, "image"), "path") for level in levels), (_within(sections, "proxmox"), "caFile")]
    places += [(chart, key) for chart in charts for key in ("chart", "gatewayCrds") if str(chart.get(key))[:1] == "."]
    for section, key in places:
        if isinstance(section.get(key), str):
            section[key] = os.path.abspath(os.path.expanduser(section[key]))


def _assign_addresses(sections: Sections, subnet: IPv4Network) -> None:
    network = sections["network"] = sections.get("network") or {}
    bridged = any(spec.bridge for name, spec in BACKENDS.items() if name in sections)
    if not isinstance(network, dict) or network.keys() & {"subnet", "bridge"} or bridged:
        return
    network |= {"subnet": str(subnet), "gateway": str(subnet[1]), "vip": str(subnet[10])}
    spec = DISTRIBUTIONS.get(str(_within(sections, "cluster").get("distribution")))
    if spec and not spec.kubernetes:
        del network["vip"]
    offset = _FIRST_NODE
    for name, pool in _within(sections, "pools").items():
        if isinstance(pool, dict) and str(count := pool.get("count")).isdecimal():
            if offset + int(str(count)) >= subnet.num_addresses:
                raise ConfigError([f"pools.{name}.count: {count} more nodes do not fit {subnet}; set network.subnet"])
            pool.setdefault("firstAddress", str(subnet[offset]))
            offset += max(1, int(str(count)))


def stack_config(config: Mapping[str, Any], spare_subnet: IPv4Network, scheduler: str | None = None) -> dict[str, Any]:
    """`config` has a stack file's sections, with or without their namespace and the `config:` around them."""
    given = _plain(config)
    if not isinstance(given, dict):
        raise ConfigError([f"config: is a {type(config).__name__}; give a mapping of a stack file's sections"])
    sections = {str(key).removeprefix(f"{NAMESPACE}:"): v for key, v in (_within(given, "config") or given).items()}
    if scheduler is not None:
        _choose(sections, scheduler)
    _anchor_paths(sections)
    _assign_addresses(sections, spare_subnet)
    return {key if ":" in key else f"{NAMESPACE}:{key}": value for key, value in sections.items()}
