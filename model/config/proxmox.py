"""The section `proxmox`, and the key `vm` at every level."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from kubewright.model.config import addresses as net
from kubewright.model.config.section import Section
from kubewright.model.config.values import LABEL_WORD, TAG, Flag, Many, Storage, Text, choice, matching, whole

CACHES = ("none", "writethrough", "writeback", "directsync", "unsafe")
_SERVER = net.server(8006, "https://pve1.example.org:8006", ("/api2/json",))
_POOL = matching("name", r"[A-Za-z][A-Za-z0-9._-]{0,63}", "is not a pool's name; start with a letter, like k8s")
# For the flags that people look for, here and on a data disk.
DISK_FLAGS = {
    "ssd": "the disks are virtio disks, which have no ssd flag; remove it",
    "discard": "the disks always discard; remove it",
    "iothread": "each disk always has an I/O thread; remove it",
}


def _some(value: Any) -> Any:
    """A single value is read here first, so that its problem is not told as that of a list's item."""
    if not isinstance(value, list | tuple):
        _SERVER(value)
    elif not value:
        raise ValueError("is empty; give at least one URL, such as https://pve1.example.org:8006")
    return value


class VmDiskConfig(Section):
    cache: Annotated[str, choice(*CACHES)] | None = Field(
        None, description="The host's cache mode. Default: Proxmox's, which is none."
    )
    backup: Flag | None = Field(None, description="Whether Proxmox's backups hold the disks. By default they do.")

    hints: ClassVar[Mapping[str, str]] = DISK_FLAGS


class VmConfig(Section):
    cpu_type: Annotated[str, matching("name", TAG, "is not a CPU type; write it like host or x86-64-v3")] = Field(
        "x86-64-v2-AES", description="The emulated CPU."
    )
    machine: Annotated[
        str, matching("name", r"(pc|q35)[a-z0-9.+-]*", "is not a machine type; write q35, pc or one like pc-q35-9.0")
    ] = Field("q35", description="The emulated chipset.")
    bios: Annotated[Literal["seabios", "ovmf"], choice("seabios", "ovmf", also={"uefi": "ovmf"})] = Field(
        "seabios", description="The firmware."
    )
    tags: Many[Annotated[str, matching("tag", TAG, "is not a tag; use letters, digits, `-`, `_`, `+` and `.`")]] = (
        Field((), description="More tags for each VM.")
    )
    startup_order: Annotated[int, whole(0, 1_000_000)] | None = Field(
        None, description="The VMs' place in the host's start-up order."
    )
    pool: Annotated[str, _POOL] | None = Field(
        None, description="The resource pool that the VMs are in. It is made when missing, and never deleted."
    )
    disk: VmDiskConfig = Field(default_factory=VmDiskConfig, description="Flags of the boot disk and the data disks.")


class ProxmoxConfig(Section):
    endpoint: Annotated[Many[Annotated[str, _SERVER]], BeforeValidator(_some)] = Field(
        description="The API's URL, such as https://pve1.example.org:8006. Of several in one Proxmox cluster, the "
        "first that answers is used."
    )
    hosts: Many[net.HostName] = Field(description="The Proxmox nodes that VMs are spread over.")
    maintenance: Many[net.HostName] = Field(
        (), description="Hosts to empty. Their nodes come back when they leave this list."
    )
    lost_hosts: Many[net.HostName] = Field(
        (), description="Hosts that are gone for good. Their nodes are rebuilt elsewhere."
    )
    datastore: Storage = Field(description="The storage for the VMs' disks, such as local-zfs.")
    image_datastore: Storage = Field("local", description="The storage for OS images. It must allow `import` content.")
    insecure: Flag = Field(False, description="Skips the check of the API's certificate.")
    ca_file: Text | None = Field(None, description="A PEM file with the CA of that certificate.")
    parallel_creates: Annotated[int, whole(1, 64)] = Field(
        2, description="VMs created at once on each host. More can run into storage lock timeouts."
    )
    region: Annotated[str, matching("name", LABEL_WORD, "is not a valid label value; write it like home")] | None = (
        Field(None, description="The nodes' region label, by which the CSI finds them. Default: the cluster's name.")
    )
    vm: VmConfig = Field(default_factory=VmConfig, description="Settings of every VM.")
