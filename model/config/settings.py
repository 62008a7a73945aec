"""A node's settings: one section, read at the cluster, a profile, a pool and a node."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from kubewright.model.config import addresses as net
from kubewright.model.config.documents import CloudConfig
from kubewright.model.config.kubeadm import KubeadmConfig
from kubewright.model.config.proxmox import DISK_FLAGS, VmConfig
from kubewright.model.config.section import Section
from kubewright.model.config.talos import TalosConfig
from kubewright.model.config.values import (
    DNS_LABEL,
    LABEL_WORD,
    SCALAR_TYPES,
    TAG,
    DiskSize,
    Flag,
    Kind,
    Many,
    Memory,
    Rate,
    Storage,
    Text,
    choice,
    matching,
    scalar,
    short_name,
    text,
    whole,
)


def _sha256(value: Any) -> str:
    digest = value.lower().removeprefix("sha256:") if isinstance(value, str) else ""
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("is not a SHA-256 checksum; give its 64 hexadecimal digits, in quotes")
    return digest


def _label_value(value: Any) -> str:
    found = scalar(value)
    if found and not re.fullmatch(LABEL_WORD, found):
        raise ValueError("is not a valid value; use up to 63 letters, digits and inner `-`, `_` or `.`")
    return found


def _mount(value: Any) -> str:
    path = text(value).rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+", path):
        raise ValueError("is not a mount point; give an absolute path of letters, digits, `-`, `_` and `.`")
    if path in {"/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/var", "/var/lib", "/bin", "/lib"}:
        raise ValueError("would hide the system's own files; use a folder like /var/mnt/data")
    return path


def _pci_address(value: Any) -> str:
    found = re.fullmatch(r"([0-9a-f]{4}:)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])", str(value).lower())
    if not found:
        raise ValueError('is not a PCI address; write it as `lspci -D` does, like "0000:01:00.0"')
    return f"{found[1] or '0000:'}{found[2]}"


LabelKey = Annotated[
    str,
    matching(
        "key",
        rf"(?:(?=[^/]{{1,253}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/)?{LABEL_WORD}",
        "is not a valid key; write it like gpu or example.org/gpu, with up to 63 characters after the slash",
    ),
]
LabelValue = Annotated[str, Kind("text", _label_value, type=SCALAR_TYPES)]
DiskName = Annotated[str, short_name(20, "cannot be a disk's serial number")]


class ImageConfig(Section):
    url: Annotated[str, net.url("https", "http", example="https://example.org/node.qcow2")] | None = Field(
        None, description="Where to download a qcow2 or raw disk image; only libvirt unpacks one. Give this or `path`."
    )
    path: Text | None = Field(None, description="A disk image on this machine, relative to the project.")
    sha256: Annotated[str, Kind("checksum", _sha256)] | None = Field(
        None, description="The image's checksum, verified before use. Required for an `http://` URL."
    )
    preinstalled: Flag = Field(
        False, description="The image already holds containerd, kubeadm and the kubelet, so nothing is installed."
    )

    indivisible = True  # one image's checksum must not meet another's URL


class BandwidthConfig(Section):
    inbound: Rate | None = Field(None, description="The limit on what a node receives.")
    outbound: Rate | None = Field(None, description="The limit on what a node sends.")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"inbound": value, "outbound": value} if isinstance(value, str | int | float) else value

    short_form = "string"
    indivisible = True  # so that `{}` lifts a profile's limits


class DiskConfig(Section):
    size: DiskSize | None = Field(
        None, description="Its size, which some level must give. It can grow, and never shrink."
    )
    mount: Annotated[str, Kind("path", _mount)] | None = Field(
        None, description="Where to mount it, formatted. Without this it is left blank."
    )

    hints: ClassVar[Mapping[str, str]] = (
        DISK_FLAGS
        | dict.fromkeys(("cache", "backup"), "on Proxmox, set it for all of a node's disks under vm.disk")
        | dict.fromkeys(("datastore", "pool"), "a node's disks share one storage, its `datastore` or libvirt.pool")
    )


class DeviceConfig(Section):
    mapping: Annotated[str, matching("name", TAG, "is not a mapping's name; write it like gpu-video")] | None = Field(
        None, description="On Proxmox: the name of a PCI resource mapping."
    )
    address: Annotated[str, Kind("PCI address", _pci_address)] | None = Field(
        None, description="On libvirt: the device's address on the host, such as 0000:01:00.0."
    )


class NicConfig(Section):
    bridge: net.Bridge = Field(description="The hosts' bridge for this card.")
    vlan: net.Vlan | None = Field(None, description="The VLAN tag.")
    mtu: net.Mtu | None = Field(None, description="The card's MTU.")
    first_address: net.CardAddress | None = Field(
        None,
        description="The address on it of the pool's first node, or of the node that lists it, such as "
        "198.51.100.11/24. Default: no address.",
    )


class TaintConfig(Section):
    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field("", description="Its value.")
    effect: Annotated[
        Literal["NoSchedule", "PreferNoSchedule", "NoExecute"], choice("NoSchedule", "PreferNoSchedule", "NoExecute")
    ] = Field(description="What it does to pods that do not tolerate it, such as NoSchedule.")

    short_form = "string"

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            # Unquoted and with a space, `gpu=true: NoSchedule` is a mapping.
            if len(value) != 1 or value.keys() & set(cls.known_keys()):
                return value
            value = ":".join(map(str, next(iter(value.items()))))
        found = re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(.+)", str(value))
        if not found:
            raise ValueError("is not a taint; write it like gpu=true:NoSchedule")
        return {"key": found[1], "value": found[2], "effect": found[3]}


class Profile(Section):
    cpu: Annotated[int, whole(1, 1024)] | None = Field(None, description="Cores. Every node needs this.")
    memory: Memory | None = Field(None, description="Memory. Every node needs this.")
    disk: DiskSize | None = Field(
        None, description="The boot disk's size. Every node needs this. It can grow, and never shrink."
    )
    bandwidth: BandwidthConfig | None = Field(
        None, description="On libvirt: limits on the first network card. One rate sets both directions."
    )
    datastore: Storage | None = Field(None, description="On Proxmox: the storage. Default: `proxmox.datastore`.")
    image: ImageConfig | None = Field(
        None,
        description="What new VMs boot from; existing ones never follow it. Required on VMs, except with Talos, "
        "where it stands in for the Image Factory's image.",
    )
    labels: dict[LabelKey, LabelValue] = Field({}, description="Labels of each Node.")
    taints: Many[TaintConfig] = Field((), description="Taints of each Node, also written as `key=value:Effect`.")
    disks: dict[DiskName, DiskConfig] = Field({}, description="Data disks, by a name of up to 20 characters.")
    devices: Many[DeviceConfig] = Field((), description="PCI devices to pass through, such as GPUs.")
    nics: Many[NicConfig] = Field((), description="More network cards.")
    vm: VmConfig | None = Field(None, description="On Proxmox: VM settings, over those of `proxmox.vm`.")
    cloud_init: CloudConfig = Field(
        {}, description="More cloud-config for the nodes, such as `packages` and `timezone`. Not for Talos."
    )
    kubeadm: KubeadmConfig | None = Field(
        None, description="With kubeadm. Its patches are added to those of the levels above."
    )
    talos: TalosConfig | None = Field(None, description="Its lists are added to those of the levels above.")

    hints: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("cpuType", "machine", "bios", "tags", "startupOrder"), "on Proxmox, put it under `vm` here"
    )


class Settings(Profile):
    profile: Annotated[str, Kind("name", text)] | None = Field(
        None, description="The profile that gives what this level lacks. A profile cannot name another."
    )
