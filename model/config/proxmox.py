"""The section `proxmox`, and the key `vm` at every level."""

from typing import Annotated, Literal

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.section import Section
from kubewright.model.config.values import LABEL_WORD, TAG, Flag, Many, Storage, Text, choice, matching, whole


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
