"""The parts of a machine config that Talos reads only as it boots.

A node's own verdict will not do: it never covered etcd or the further documents, and from 1.14 it is always "no".
"""

import re
from typing import Any

from kubewright.operations.distributions.talos.hardware import in_use
from kubewright.operations.distributions.talos.machine_config import MachineConfig

_KEYS = (
    "cluster.etcd",
    *(f"machine.{key}" for key in ("type", "token", "disks", "files", "env", "udev")),
    *(f"machine.{key}" for key in ("systemDiskEncryption", "baseRuntimeSpecOverrides")),
    *(f"machine.features.{key}" for key in ("rbac", "stableHostname", "apidCheckExtKeyUsage", "diskQuotaSupport")),
    "EnvironmentConfig",
)
_LOGIN = ("username", "password", "auth", "identityToken")


def needs_reboot(old: MachineConfig, new: MachineConfig, is_control_plane: bool) -> bool:
    keys = [key for key in _KEYS if is_control_plane or key != "cluster.etcd"]
    volumes = [title for title in old.sections.keys() & new.sections.keys() if "VolumeConfig " in title]
    modules = _modules(new)
    return (
        any(old.at(key) != new.at(key) for key in keys)
        or any(old.sections[title].get("encryption") != new.sections[title].get("encryption") for title in volumes)
        # A module is loaded at once, but never unloaded.
        or any(modules.get(name) != parameters for name, parameters in _modules(old).items())
        or _for_containerd(old) != _for_containerd(new)
        or not in_use(old) <= in_use(new)
    )


def _for_containerd(config: MachineConfig) -> object:
    """Talos writes CAs and logins at once, but containerd reads them only as it starts."""
    roots: set[str] = set()
    logins = {name: it.get("auth") for name, it in (config.at("machine.registries.config") or {}).items() if it}
    for title, document in config.sections.items():
        if title.startswith("TrustedRootsConfig "):
            roots |= set(re.findall(r"BEGINCERTIFICATE-+([^-]+)", "".join(document.get("certificates", "").split())))
        elif title.startswith("RegistryAuthConfig "):
            logins[document["name"]] = {key: it for key, it in document.items() if key in _LOGIN}
    return roots, {name: login for name, login in logins.items() if login}


def _modules(config: MachineConfig) -> dict[str, Any]:
    documents = [each for title, each in config.sections.items() if title.startswith("KernelModuleConfig ")]
    modules = [*(config.at("machine.kernel.modules") or []), *documents]
    return {module["name"]: module.get("parameters", []) for module in modules}
