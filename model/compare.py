"""Compares users' free-form data, such as Helm values and Talos patches. Names keys only: values may be secret."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from kubewright.model.talos_patches.forms import KeyPath as KeyPath
from kubewright.model.talos_patches.forms import outcome

# From Talos's CanApplyImmediate: what it takes without a reboot under `machine`.
_LIVE = {
    *("ca", "acceptedCAs", "time", "certSANs", "install", "network", "sysfs", "sysctls", "logging", "controlPlane"),
    *("kubelet", "kernel", "registries", "pods", "seccompProfiles", "nodeAnnotations", "nodeLabels", "nodeTaints"),
}
_LIVE_FEATURES = {"kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"}
_READ_AT_BOOT = {"EnvironmentConfig", "TrustedRootsConfig", "RegistryAuthConfig"}


def is_sealed(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"\[secret [0-9a-f]{8}\]", value) is not None


def same(old: Any, new: Any) -> bool:
    """Equality, except that a secret read from a file cannot be told from the clear one in the state."""
    if is_sealed(old) != is_sealed(new):
        return old is not None and new is not None
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return old.keys() == new.keys() and all(same(old[key], new[key]) for key in old)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if key not in old or key not in new or not same(old[key], new[key]))


def patched(old: Iterable[Mapping[str, Any]], new: Iterable[Mapping[str, Any]]) -> list[KeyPath]:
    """The settings that two lists of Talos patches leave different. A document's path starts with its kind."""
    before, after = outcome(old), outcome(new)
    return sorted(path for path in {*before, *after} if not same(before.get(path), after.get(path)))


def needs_restart(path: KeyPath, control_plane: bool) -> bool:
    section, key, inner = (*path, "", "")[:3]
    if section == "machine" and key == "registries":
        return "auth" in path[4:5]
    if section == "machine":
        return inner not in _LIVE_FEATURES if key == "features" else key not in _LIVE
    if section == "cluster":
        # Talos would apply these at once, and every API server or etcd member would restart together.
        return control_plane and key in ("apiServer", "scheduler", "etcd") and inner != "certSANs"
    return section in _READ_AT_BOOT
