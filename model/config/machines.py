"""The back ends' sections, `profiles` and `pools`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from kubewright.model.config import addresses as net
from kubewright.model.config.cluster import MAX_NODES, NodeName, PoolTalos
from kubewright.model.config.problems import show
from kubewright.model.config.section import Section
from kubewright.model.config.values import (
    DNS_LABEL,
    SCALAR_TYPES,
    DiskSize,
    Flag,
    Kind,
    Many,
    Memory,
    Name,
    Rate,
    Text,
    choice,
    matching,
    scalar,
    text,
    whole,
)
from kubewright.model.plan import Role

MAX_VM_ID = 999_999_999
_LABEL_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_TAG = r"[A-Za-z0-9_][A-Za-z0-9_+.-]*"


def _label_value(value: Any) -> str:
    found = scalar(value)
    if found and not re.fullmatch(_LABEL_WORD, found):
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


def _libvirt_uri(value: Any) -> str:
    found = re.fullmatch(r"qemu(?:\+(?:ssh|unix|tls|tcp))?://([!-.0-~]*)/system(\?[!-~]*)?", text(value))
    if not found:
        raise ValueError("is not a libvirt system URI; write qemu:///system or qemu+ssh://user@host/system")
    if ":" in found[1].rpartition("@")[0]:
        raise ValueError("holds a password; remove it, and log in with an SSH key")
    return str(value)


LabelKey = Annotated[
    str,
    matching(
        "key",
        rf"(?:(?=[^/]{{1,253}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/)?{_LABEL_WORD}",
        "is not a valid key; write it like gpu or example.org/gpu, with up to 63 characters after the slash",
    ),
]
LabelValue = Annotated[str, Kind("text", _label_value, type=SCALAR_TYPES)]
Storage = Annotated[
    str, matching("name", r"[A-Za-z][A-Za-z0-9._-]*", "is not a storage's name; write it like local-zfs")
]
DiskName = Annotated[
    str,
    matching(
        "name",
        r"[a-z0-9](?:[a-z0-9-]{0,18}[a-z0-9])?",
        "cannot be a disk's serial number; use up to 20 lower-case letters, digits and inner hyphens",
    ),
]
LibvirtUri = Annotated[str, Kind("URI", _libvirt_uri, may_be_sealed=True)]


class VmConfig(Section):
    cpu_type: Annotated[str, matching("name", _TAG, "is not a CPU type; write it like host or x86-64-v3")] = Field(
        "x86-64-v2-AES", description="The emulated CPU. A change restarts the nodes."
    )
    machine: Annotated[
        str, matching("name", r"(pc|q35)[a-z0-9.+-]*", "is not a machine type; write q35, pc or one like pc-q35-9.0")
    ] = Field("q35", description="The emulated chipset. A change rebuilds the nodes.")
    bios: Annotated[Literal["seabios", "ovmf"], choice("seabios", "ovmf", also={"uefi": "ovmf"})] = Field(
        "seabios", description="The firmware. A change rebuilds the nodes."
    )
    tags: Many[Annotated[str, matching("tag", _TAG, "is not a tag; use letters, digits, `-`, `_`, `+` and `.`")]] = (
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
    region: Annotated[str, matching("name", _LABEL_WORD, "is not a valid label value; write it like home")] | None = (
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


class BandwidthConfig(Section):
    inbound: Rate | None = Field(None, description="The limit on what a node receives.")
    outbound: Rate | None = Field(None, description="The limit on what a node sends.")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"inbound": value, "outbound": value} if isinstance(value, str | int | float) else value

    short_form = "string"


class Profile(Section):
    cpu: Annotated[int, whole(1, 1024)] | None = Field(None, description="Cores. A change restarts the nodes.")
    memory: Memory | None = Field(None, description="Memory. A change restarts the nodes.")
    disk: DiskSize | None = Field(None, description="The boot disk's size. It can grow, and never shrink.")
    bandwidth: BandwidthConfig | None = Field(
        None, description="On libvirt: limits on the first network card. One rate sets both directions."
    )


class DiskConfig(Section):
    size: DiskSize = Field(description="The disk's size, such as 100Gi. It can grow, and never shrink.")
    mount: Annotated[str, Kind("path", _mount)] | None = Field(
        None, description="Where to mount it, formatted. Without this it is left blank."
    )


class DeviceConfig(Section):
    mapping: Annotated[str, matching("name", _TAG, "is not a mapping's name; write it like gpu-video")] | None = Field(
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
        None, description="The first node's address on it, such as 198.51.100.11/24. Default: no address."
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


class NodeConfig(Section):
    absent: Flag = Field(False, description="Removes this node. The others keep their names and addresses.")
    generation: Annotated[int, whole(0, 1_000_000)] = Field(1, description="Raise it to rebuild this node.")
    host: net.HostName | None = Field(None, description="Pins this node to a host.")
    datastore: Storage | None = Field(None, description="On Proxmox: this node's storage.")
    mac: net.Mac | None = Field(None, description="Its first card's MAC address. Default: derived from its name.")


_ROLES = {"controlplane": "control-plane", "control": "control-plane", "master": "control-plane", "workers": "worker"}


class PoolConfig(Profile):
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
    profile: Annotated[str, Kind("name", text)] | None = Field(
        None, description="The profile that gives whichever of `cpu`, `memory`, `disk` and `bandwidth` the pool lacks."
    )
    hosts: Many[net.HostName] = Field(
        (), description="The hosts for this pool. Default: all. A node stays on its host while that is listed."
    )
    datastore: Storage | None = Field(None, description="On Proxmox: this pool's storage.")
    first_vm_id: Annotated[int, whole(100, MAX_VM_ID)] | None = Field(
        None,
        description="On Proxmox: the first node's VM id. Default: derived from the cluster's name and the address.",
    )
    labels: dict[LabelKey, LabelValue] = Field({}, description="Labels of each Node.")
    taints: Many[TaintConfig] = Field((), description="Taints of each Node, also written as `key=value:Effect`.")
    disks: dict[DiskName, DiskConfig] = Field(
        {}, description="Data disks, by a name of up to 20 characters. Adding or removing one rebuilds the nodes."
    )
    devices: Many[DeviceConfig] = Field((), description="PCI devices to pass through, such as GPUs.")
    nics: Many[NicConfig] = Field((), description="More network cards.")
    talos: PoolTalos | None = Field(None, description="Added to the cluster's extensions and patches.")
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
