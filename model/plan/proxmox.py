"""The Proxmox cluster, and the settings of a VM on it."""

from typing import Annotated, Literal

from kubewright.model import edits
from kubewright.model.effects import Edit, just
from kubewright.model.plan.base import Frozen


class Vm(Frozen):
    cpu_type: str = "x86-64-v2-AES"
    machine: str = "q35"
    bios: Literal["seabios", "ovmf"] = "seabios"
    tags: tuple[str, ...] = ()
    startup_order: int | None = None


class Proxmox(Frozen):
    endpoint: str  # https://host:port, with no path
    more_endpoints: tuple[str, ...] = ()  # of the same Proxmox cluster
    maintenance: tuple[str, ...] = ()
    insecure: bool = False
    ca_file: str | None = None
    image_datastore: Annotated[str, Edit("new machines only", "proxmox.imageDatastore")] = "local"
    parallel_creates: int = 2  # per host; more run into storage lock timeouts
    cpu_type: Annotated[str, Edit("restart", "proxmox.vm.cpuType")] = "x86-64-v2-AES"
    machine: Annotated[str, Edit("rebuild", "proxmox.vm.machine", "machine type")] = "q35"
    bios: Annotated[Literal["seabios", "ovmf"], Edit("rebuild", "proxmox.vm.bios", "BIOS")] = "seabios"
    tags: Annotated[tuple[str, ...], Edit("update", "proxmox.vm.tags", show=just())] = ()
    startup_order: Annotated[
        int | None,
        Edit("update", "proxmox.vm.startupOrder", "start-up order", edits.unless_removed),
        Edit("new machines only", "proxmox.vm.startupOrder", "start-up order", edits.removed, note="its removal"),
    ] = None
