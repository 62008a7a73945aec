"""What a node's VM is made of, and how a VM's config differs from that. No I/O."""

import base64
import re
from collections.abc import Iterator, Mapping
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
    value: str | None  # None deletes the key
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


def changes(plan: Plan, node: Node, config: Config) -> list[Change]:
    """What would bring this config to the node. Keys and options that we do not set are left as they are."""
    parts = (_compute, _cards, _devices, _disks, _bookkeeping)
    return [change for part in parts for change in part(plan, node, config)]


def _edited(text: object, default: str, **edits: object) -> str:
    merged = options(text, default) | edits
    return ",".join(f"{key}={value}" for key, value in merged.items() if value is not None)


def _compute(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    assert plan.proxmox
    sockets = int(config.get("sockets", 1))
    if (cpu := int(config.get("cores", 1)) * sockets) != node.cpu:
        yield Change(f"cpu {cpu} -> {node.cpu}", "cores", str(node.cpu), disruptive=True)
        if sockets != 1:
            yield Change(f"sockets {sockets} -> 1", "sockets", "1", disruptive=True)
    if (memory := int(options(config.get("memory"), "current").get("current", 512))) != node.memory_mib:
        yield Change(f"memory {memory} -> {node.memory_mib} MiB", "memory", str(node.memory_mib), disruptive=True)
    for label, key, main, unset, wanted in (
        ("CPU type", "cpu", "cputype", "kvm64", plan.proxmox.cpu_type),
        ("machine", "machine", "type", "pc", plan.proxmox.machine),
    ):
        if (now := options(config.get(key), main).get(main, unset)) != wanted:
            value = _edited(config.get(key), main, **{main: wanted})
            yield Change(f"{label} {now} -> {wanted}", key, value, disruptive=True)
    if (bios := config.get("bios", "seabios")) != plan.proxmox.bios:
        yield Change(f"BIOS {bios} -> {plan.proxmox.bios}", "bios", plan.proxmox.bios, disruptive=True)
    if plan.proxmox.bios == "ovmf" and "efidisk0" not in config:
        yield Change("new EFI disk", "efidisk0", f"{node.datastore}:1,efitype=4m,pre-enrolled-keys=0", disruptive=True)
    # Other systems get their packages at first boot only, so their device stays as it was made.
    agent = has_agent(plan, node)
    if node.talos and (options(config.get("agent"), "enabled").get("enabled") == "1") != agent:
        value = _edited(config.get("agent"), "enabled", enabled=int(agent))
        yield Change(f"guest agent {'on' if agent else 'off'}", "agent", value, disruptive=True)


def _surplus(prefix: str, count: int, config: Config) -> Iterator[Change]:
    for key in sorted(config):
        if (found := re.fullmatch(rf"{prefix}(\d+)", key)) and int(found[1]) >= count:
            yield Change(f"{key} removed", key, None, disruptive=True)


def _cards(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    """Proxmox would change these at once, but the link drops, so they wait for a drain."""
    wanted = cards(plan, node)
    for number, card in enumerate(wanted):
        key = f"net{number}"
        now = options(config.get(key))
        edits = {"virtio": card.mac.upper(), "bridge": card.bridge, "tag": card.vlan, "mtu": card.mtu}
        differing = [
            f"{name} {now.get(name, 'none')} -> {value or 'none'}"
            for name, value in edits.items()
            if now.get(name) != (str(value) if value else None)
        ]
        if differing:
            kept = ",".join(f"{name}={now[name]}" for name in ("firewall", "queues", "rate", "trunks") if name in now)
            reason = f"{key} {', '.join(differing)}" if now else f"new card {key} on {card.bridge}"
            yield Change(reason, key, _edited(kept, "", **edits), disruptive=True)
    yield from _surplus("net", len(wanted), config)


def _devices(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    for number, device in enumerate(node.devices):
        key = f"hostpci{number}"
        now = options(config.get(key), "host")
        if now.get("mapping") != device.mapping or (now.get("pcie") == "1" and not is_pcie(plan)):
            value = f"mapping={device.mapping},pcie={int(is_pcie(plan))}"
            yield Change(f"device {now.get('mapping', 'none')} -> {device.mapping}", key, value, disruptive=True)
    yield from _surplus("hostpci", len(node.devices), config)


def _disks(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    """Disks are added and grown, and never shrunk or detached."""
    slots = {options(config[slot]).get("serial"): slot for slot in DATA_SLOTS if slot in config}
    free = (slot for slot in DATA_SLOTS if slot not in config)
    sizes = [("disk", BOOT_SLOT, node.disk_gib)] if BOOT_SLOT in config else []
    for disk in node.disks:
        if disk.name in slots:
            sizes.append((f"disk {disk.name}", slots[disk.name], disk.size_gib))
        elif slot := next(free, None):
            value = f"{node.datastore}:{disk.size_gib},discard=on,iothread=1,serial={disk.name}"
            yield Change(f"new disk {disk.name} of {disk.size_gib} GiB", slot, value)
    for label, slot, gib in sizes:
        if (now := size_of(config[slot])) < gib * GIB:
            yield Change(f"{label} {now // GIB} -> {gib} GiB", slot, f"{gib}G", resize=True)


def _bookkeeping(plan: Plan, node: Node, config: Config) -> Iterator[Change]:
    assert plan.proxmox
    if sorted(re.findall(r"[^;, ]+", str(config.get("tags", "")).lower())) != tags(plan):
        yield Change(f"tags -> {', '.join(tags(plan))}", "tags", ";".join(tags(plan)))
    # Any edit of this needs Sys.Modify on /, which a token has only when the stack asks for an order.
    order, now = plan.proxmox.startup_order, options(config.get("startup"), "order").get("order")
    if order is not None and now != str(order):
        value = _edited(config.get("startup"), "order", order=order)
        yield Change(f"start-up order {now or 'none'} -> {order}", "startup", value)
