"""The hypervisors, as the steps see them."""

from pkgutil import resolve_name

from kubewright.model.run import Job
from kubewright.operations.machines.base import Hypervisor

# By name, so that a step imports only the one that it needs.
HYPERVISORS = {
    "docker": "kubewright.operations.machines.docker:Docker",
    "libvirt": "kubewright.operations.machines.libvirt:Libvirt",
    "proxmox": "kubewright.operations.machines.proxmox:Proxmox",
}


def hypervisor_for(job: Job) -> Hypervisor:
    kind: type[Hypervisor] = resolve_name(HYPERVISORS[job.plan.backend])
    return kind(job)
