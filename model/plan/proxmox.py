"""The Proxmox cluster, and the settings of a VM on it."""

from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from kubewright.model.effects import Edit, arrow, just
from kubewright.model.plan.base import Frozen

_FLAG = arrow(lambda value: str(value).lower(), unset="default")


def is_on(endpoint: str, hosts: Iterable[str]) -> bool:
    """As far as its name tells, as https://pve1.example.org:8006 does of pve1."""
    return any(f"{urlsplit(endpoint).hostname}.".startswith(f"{host.lower()}.") for host in hosts)


class Vm(Frozen):
    """What is None is left as Proxmox or a person has it."""

    cpu_type: Annotated[str, Edit("restart", "proxmox.vm.cpuType")] = "x86-64-v2-AES"
    machine: Annotated[str, Edit("rebuild", "proxmox.vm.machine", "machine type")] = "q35"
    bios: Annotated[Literal["seabios", "ovmf"], Edit("rebuild", "proxmox.vm.bios", "BIOS")] = "seabios"
    tags: Annotated[tuple[str, ...], Edit("update", "proxmox.vm.tags", show=just())] = ()
    startup_order: Annotated[int | None, Edit("update", "proxmox.vm.startupOrder", "start-up order")] = None
    pool: Annotated[str | None, Edit("update", "proxmox.vm.pool", "resource pool")] = None
    disk_cache: Annotated[str | None, Edit("restart", "proxmox.vm.disk.cache", "disk cache", _FLAG)] = None
    disk_backup: Annotated[bool | None, Edit("update", "proxmox.vm.disk.backup", "disk backup", _FLAG)] = None


class Proxmox(Vm):
    """With the settings of every VM that has none of its own."""

    endpoint: str  # https://host:port, with no path
    more_endpoints: tuple[str, ...] = ()  # of the same Proxmox cluster, to try in turn
    maintenance: tuple[str, ...] = ()
    insecure: bool = False
    ca_file: str | None = None
    image_datastore: Annotated[str, Edit("new machines only", "proxmox.imageDatastore")] = "local"
    parallel_creates: int = 2  # per host; more run into storage lock timeouts

    @property
    def endpoints(self) -> tuple[str, ...]:
        return self.endpoint, *self.more_endpoints
