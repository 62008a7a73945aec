"""The public components. Each is imported at its first use, because some need a large SDK."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubewright.components.addons import *  # noqa: F403
    from kubewright.components.machine_config import *  # noqa: F403
    from kubewright.components.pool import *  # noqa: F403

_MODULES = {
    "VmPool": "pool",
    "TalosMachineConfig": "machine_config",
    "KubeadmMachineConfig": "machine_config",
    "Cilium": "addons",
    "ProxmoxCsi": "addons",
    "StorageClassArgs": "addons",
}


def __getattr__(name: str) -> Any:
    if module := _MODULES.get(name) or _MODULES.get(name.removesuffix("Args")):
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
