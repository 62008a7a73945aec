"""The parts of a machine config that Talos reads only as it boots.

A node's own verdict will not do: it never covered etcd or the further documents, and from 1.14 it is always "no".
"""

from typing import Any

from kubewright.operations.distributions.talos.machine_config import MachineConfig

_KEYS = (
    "cluster.etcd",
    *(f"machine.{key}" for key in ("type", "token", "disks", "files", "env", "udev")),
    *(f"machine.{key}" for key in ("systemDiskEncryption", "baseRuntimeSpecOverrides")),
    *(f"machine.features.{key}" for key in ("rbac", "stableHostname", "apidCheckExtKeyUsage", "diskQuotaSupport")),
    "EnvironmentConfig",
)


def needs_reboot(old: MachineConfig, new: MachineConfig, is_control_plane: bool) -> bool:
    keys = [key for key in _KEYS if is_control_plane or key != "cluster.etcd"]
    volumes = [title for title in old.sections.keys() & new.sections.keys() if "VolumeConfig " in title]
    modules = _modules(new)
    return (
        any(old.at(key) != new.at(key) for key in keys)
        or any(old.sections[title].get("encryption") != new.sections[title].get("encryption") for title in volumes)
        # A module is loaded at once, but never unloaded.
        or any(modules.get(name) != parameters for name, parameters in _modules(old).items())
    )


def _modules(config: MachineConfig) -> dict[str, Any]:
    documents = [each for title, each in config.sections.items() if title.startswith("KernelModuleConfig ")]
    modules = [*(config.at("machine.kernel.modules") or []), *documents]
    return {module["name"]: module.get("parameters", []) for module in modules}
