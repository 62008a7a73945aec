"""What a node's VM is made of, and how a VM's config differs from that. No I/O."""

import base64
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kubewright.model.identity import Mark
from kubewright.model.plan import Nic, Node, Plan

Config = Mapping[str, Any]

GIB = 1 << 30
# Our disks are VirtIO block devices, because the CSI driver takes the SCSI slots.
BOOT_SLOT = "virtio0"
DATA_SLOTS = tuple(f"virtio{number}" for number in range(1, 15))
SEED_SLOT = "virtio15"
_AGENT = "qemu-guest-agent"


@dataclass(frozen=True)
class Change:
    reason: str
    key: str
    value: str
    disruptive: bool = False
    resize: bool = False  # `value` is the disk's new size


def options(text: object, default: str = "") -> dict[str, str]:
    """A property string such as `local:vm-1-disk-0,size=8G`. An item without a key gets `default`."""
    pairs = (item.partition("=") for item in str(text or "").split(",") if item)
    return dict((key, value) if equals else (default, key) for key, equals, value in pairs)


def binding(vm_id: int | None) -> str:
    """Kept beside the mark. A clone or a restored backup has the mark too, but under another id."""
    return f"vm-{vm_id}"


def mark_of(vm_id: int, config: Config) -> Mark | None:
    smbios = options(config.get("smbios1"))
    fields = [smbios.get(key, "") for key in ("family", "version")]
    if smbios.get("base64") == "1":
        with suppress(ValueError):
            fields = [base64.b64decode(field).decode() for field in fields]
    return Mark.find(fields[0]) if fields[1] == binding(vm_id) else None


def cards(plan: Plan, node: Node) -> list[Nic]:
    network = plan.network
    return [Nic(bridge=network.bridge or "vmbr0", mac=node.mac, vlan=network.vlan, mtu=network.mtu), *node.nics]


def tags(plan: Plan) -> list[str]:
    """Sorted and in lower case, as Proxmox keeps them."""
    assert plan.proxmox
    return sorted({tag.lower() for tag in ("kubewright", plan.name, *plan.proxmox.tags)})


def has_agent(plan: Plan, node: Node) -> bool:
    """Without the guest's half, the device stalls shutdowns. Without the device, Talos never finishes booting."""
    software = node.talos.extensions if node.talos else plan.cloud_init.get("packages") or ()
    return any(str(name).endswith(_AGENT) for name in software)


def is_pcie(plan: Plan) -> bool:
    assert plan.proxmox
    return "q35" in plan.proxmox.machine


def size_of(drive: object) -> int:
    found = re.fullmatch(r"([\d.]+)([KMGT]?)", options(drive).get("size", ""))
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0


def changes(plan: Plan, node: Node, config: Config, dropped_tags: Collection[str] = ()) -> list[Change]:
    """What would bring this config to the node, short of a rebuild. What people add by hand is left as it is."""
    found = [change for part in (_compute, _mtu, _disks) for change in part(plan, node, config)]
    return [*found, *_tags(plan, config, dropped_tags), *_startup(plan, config)]


def _edited(text: object, default: str, **edits: object) -> str:
    merged = options(text, default) | edits
    return ",".join(f"{key}={value}" for key, value in merged.items() if value is not None)


def _compute(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    assert plan.proxmox
    sockets = int(config.get("sockets", 1))
    if (cpu := int(config.get("cores", 1)) * sockets) != node.cpu:
        yield Change(f"CPUs {cpu} -> {node.cpu}", "cores", str(node.cpu), disruptive=True)
        if sockets != 1:
            yield Change(f"sockets {sockets} -> 1", "sockets", "1", disruptive=True)
    if (memory := int(options(config.get("memory"), "current").get("current", 512))) != node.memory_mib:
        yield Change(f"memory {memory} -> {node.memory_mib} MiB", "memory", str(node.memory_mib), disruptive=True)
    if (kind := options(config.get("cpu"), "cputype").get("cputype", "kvm64")) != plan.proxmox.cpu_type:
        value = _edited(config.get("cpu"), "cputype", cputype=plan.proxmox.cpu_type)
        yield Change(f"CPU type {kind} -> {plan.proxmox.cpu_type}", "cpu", value, disruptive=True)
    # Other systems get their packages at first boot only, so their device stays as it was made.
    agent = has_agent(plan, node)
    if node.talos and (options(config.get("agent"), "enabled").get("enabled") == "1") != agent:
        value = _edited(config.get("agent"), "enabled", enabled=int(agent))
        yield Change(f"guest agent {'on' if agent else 'off'}", "agent", value, disruptive=True)


def _mtu(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    """Proxmox would change it at once, but by unplugging the card."""
    now, wanted = options(config.get("net0")).get("mtu", "default"), plan.network.mtu
    if "net0" in config and now != str(wanted or "default"):
        value = _edited(config["net0"], "model", mtu=wanted)
        yield Change(f"MTU {now} -> {wanted or 'default'}", "net0", value, disruptive=True)


def _disks(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    slots = {options(config[slot]).get("serial"): slot for slot in DATA_SLOTS if slot in config}
    sizes = [(f"disk {disk.name}", slots.get(disk.name), disk.size_gib) for disk in node.disks]
    for label, slot, gib in [("disk", BOOT_SLOT, node.disk_gib), *sizes]:
        if slot and slot in config and (now := size_of(config[slot])) < gib * GIB:
            yield Change(f"{label} {now // GIB} -> {gib} GiB", slot, f"{gib}G", resize=True)


def _tags(plan: Plan, config: Config, dropped: Collection[str]) -> Iterator[Change]:
    now = {tag.lower(): tag for tag in re.findall(r"[^;, ]+", str(config.get("tags", "")))}
    names = sorted((now.keys() - set(dropped)) | set(tags(plan)))
    if names != sorted(now):
        wanted = [now.get(name, name) for name in names]
        yield Change(f"tags -> {', '.join(wanted)}", "tags", ";".join(wanted))


def _startup(plan: Plan, config: Config) -> Iterator[Change]:
    assert plan.proxmox
    # Any edit of this needs Sys.Modify on /, which a token has only when the stack asks for an order.
    order, now = plan.proxmox.startup_order, options(config.get("startup"), "order").get("order")
    if order is not None and now != str(order):
        value = _edited(config.get("startup"), "order", order=order)
        yield Change(f"start-up order {now or 'none'} -> {order}", "startup", value)
