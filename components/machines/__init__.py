"""The back ends that make machines."""

from pkgutil import resolve_name

from kubewright.components.machines.base import Backend
from kubewright.model.plan import Plan

# By name, because each imports a large SDK.
BACKENDS = {
    "docker": "kubewright.components.machines.docker:DockerBackend",
    "libvirt": "kubewright.components.machines.libvirt:LibvirtBackend",
    "proxmox": "kubewright.components.machines.proxmox:ProxmoxBackend",
}


def backend_for(plan: Plan) -> type[Backend]:
    kind: type[Backend] = resolve_name(BACKENDS[plan.backend])
    return kind
