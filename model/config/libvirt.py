"""The section `libvirt`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.section import Section
from kubewright.model.config.values import Kind, Many, choice, matching, text


def _libvirt_uri(value: Any) -> str:
    found = re.fullmatch(r"qemu(?:\+(?:ssh|unix|tls|tcp))?://([!-.0-~]*)/system(\?[!-~]*)?", text(value))
    if not found:
        raise ValueError("is not a libvirt system URI; write qemu:///system or qemu+ssh://user@host/system")
    if ":" in found[1].rpartition("@")[0]:
        raise ValueError("holds a password; remove it, and log in with an SSH key")
    return str(value)


LibvirtUri = Annotated[str, Kind("URI", _libvirt_uri, may_be_sealed=True)]
_POOL = matching(
    "name",
    r"[A-Za-z][A-Za-z0-9._-]*",
    "is not a storage pool's name; give one like kubewright, and for a folder of your own define a pool on it first",
)


class LibvirtConfig(Section):
    hosts: dict[net.HostName, LibvirtUri] = Field(
        {"local": "qemu:///system"}, description="Each host's connection URI, by a name of your choice."
    )
    pool: Annotated[str, _POOL] = Field(
        "kubewright", description="The storage pool. It is made as a directory pool when missing."
    )
    virtualization: Annotated[Literal["auto", "kvm", "qemu"], choice("auto", "kvm", "qemu")] = Field(
        "auto", description="`qemu` emulates, slowly; `auto` takes KVM where the host has it."
    )
    lost_hosts: Many[net.HostName] = Field(
        (), description="Hosts that are gone for good. Their nodes are rebuilt elsewhere."
    )
