"""The back ends' sections, `profiles` and `pools`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from kubewright.model.config import addresses as net
from kubewright.model.config.cluster import MAX_NODES, NodeName
from kubewright.model.config.problems import show
from kubewright.model.config.section import Section
from kubewright.model.config.settings import LABEL_WORD, TAG, Settings, Storage
from kubewright.model.config.values import (
    Flag,
    Kind,
    Many,
    Name,
    Text,
    choice,
    matching,
    text,
    whole,
)
from kubewright.model.plan import Role

MAX_VM_ID = 999_999_999


def _libvirt_uri(value: Any) -> str:
    found = re.fullmatch(r"qemu(?:\+(?:ssh|unix|tls|tcp))?://([!-.0-~]*)/system(\?[!-~]*)?", text(value))
    if not found:
        raise ValueError("is not a libvirt system URI; write qemu:///system or qemu+ssh://user@host/system")
    if ":" in found[1].rpartition("@")[0]:
        raise ValueError("holds a password; remove it, and log in with an SSH key")
    return str(value)


LibvirtUri = Annotated[str, Kind("URI", _libvirt_uri, may_be_sealed=True)]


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


class ProxmoxConfig(Section):
    endpoint: Annotated[str, net.server(8006, "https://pve1.example.org:8006", ("/api2/json",))] = Field(
        description="The API's URL, such as https://pve1.example.org:8006."
    )
    hosts: Many[net.HostName] = Field(description="The Proxmox nodes that VMs are spread over.")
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


class LibvirtConfig(Section):
    hosts: dict[net.HostName, LibvirtUri] = Field(
        {"local": "qemu:///system"}, description="Each host's connection URI, by a name of your choice."
    )
    pool: Storage = Field("kubewright", description="The storage pool. It is made as a directory pool when missing.")
    virtualization: Annotated[Literal["auto", "kvm", "qemu"], choice("auto", "kvm", "qemu")] = Field(
        "auto", description="`qemu` emulates, slowly; `auto` takes KVM where the host has it."
    )


class DockerConfig(Section):
    pass


class NodeConfig(Settings):
    absent: Flag = Field(False, description="Removes this node. The others keep their names and addresses.")
    generation: Annotated[int, whole(0, 1_000_000)] = Field(1, description="Raise it to rebuild this node.")
    host: net.HostName | None = Field(None, description="Pins this node to a host.")
    mac: net.Mac | None = Field(None, description="Its first card's MAC address. Default: derived from its name.")


_ROLES = {"controlplane": "control-plane", "control": "control-plane", "master": "control-plane", "workers": "worker"}


class PoolConfig(Settings):
    role: Annotated[Role, choice("control-plane", "worker", also=_ROLES)] = Field(
        description="Either control-plane or worker."
    )
    count: Annotated[int, whole(0, MAX_NODES)] = Field(
        description="How many nodes. They are named `<cluster>-<pool>-<n>`, from 1; lowering it removes the last."
    )
    first_address: net.Address4 = Field(description="The first node's address. The others follow it.")
    first_address6: net.Address6 | None = Field(
        None, description="The same for IPv6. Default: as far into `subnet6` as `firstAddress` is into `subnet`."
    )
    hosts: Many[net.HostName] = Field(
        (), description="The hosts for this pool. Default: all. A node stays on its host while that is listed."
    )
    first_vm_id: Annotated[int, whole(100, MAX_VM_ID)] | None = Field(
        None,
        description="On Proxmox: the first node's VM id. Default: derived from the cluster's name and the address.",
    )
    nodes: dict[NodeName, NodeConfig] = Field({}, description="Settings of single nodes, by their full name.")


def _despite_a_bad_name(name: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """On the second reading, so that one pool's name does not hide the problems of all of them."""
    try:
        return handler(name)
    except ValidationError:
        if info.context:
            return show(name)
        raise


Pools = dict[Annotated[Name, WrapValidator(_despite_a_bad_name)], PoolConfig]
