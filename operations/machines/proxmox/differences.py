"""How a VM's config differs from its node. No I/O.

What people add by hand is left as it is: only what the run names as dropped is taken away.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from kubewright.model.dropped import of_kind
from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node, Plan
from kubewright.operations.machines.proxmox import hardware
from kubewright.operations.machines.proxmox.hardware import BOOT_SLOT, DATA_SLOTS, GIB, Config, options, size_of

_CARD_SLOTS = tuple(f"net{number}" for number in range(1, 32))
_DEVICE_SLOTS = tuple(f"hostpci{number}" for number in range(16))


@dataclass(frozen=True)
class Change:
    reason: str
    key: str
    value: str | None  # None deletes the key
    disruptive: bool = False
    resize: bool = False  # `value` is the disk's new size
    destroy: bool = False  # the deleted disk's volume goes too

    @property
    def removes_disk(self) -> bool:
        return self.value is None and self.key in DATA_SLOTS


def changes(
    plan: Plan, node: Node, config: Config, dropped: Collection[str] = (), staged: Config | None = None
) -> list[Change]:
    """What would bring this config to the node, short of a rebuild or a move. Of two for one key, the last has both.

    `staged` is what the VM has after its next start.
    """
    vm = _Comparison(plan, node, config, dropped, config if staged is None else staged)
    parts = (vm.compute, vm.mtu, vm.sizes, vm.flags, vm.disks, vm.cards, vm.devices, vm.tags, vm.startup)
    return [change for part in parts for change in part()]


def _edited(text: object, default: str, **edits: object) -> str:
    merged = options(text, default) | edits
    return ",".join(f"{key}={value}" for key, value in merged.items() if value is not None)


def _cards(config: Config) -> dict[str, str]:
    """Their slots, by MAC address."""
    found = {slot: re.search(r"(\w\w:){5}\w\w", str(config[slot])) for slot in _CARD_SLOTS if slot in config}
    return {mac[0].upper(): slot for slot, mac in found.items() if mac}


class _Comparison:
    def __init__(self, plan: Plan, node: Node, config: Config, dropped: Collection[str], staged: Config) -> None:
        self.plan, self.node, self.config, self.dropped, self.staged = plan, node, config, dropped, staged
        self.vm = plan.vm(node)
        self.data = hardware.data_disks(node, config)
        self.taken = {*config, *staged}
        self.drives = [
            (label, slot, gib)
            for label, slot, gib in [
                ("disk", BOOT_SLOT, node.disk_gib),
                *((f"disk {disk.name}", self.data.get(disk.name, ""), disk.size_gib) for disk in node.disks),
            ]
            if slot in config
        ]

    def compute(self) -> Iterator[Change]:
        node, config = self.node, self.config
        sockets = int(config.get("sockets", 1))
        if (cpu := int(config.get("cores", 1)) * sockets) != node.cpu:
            yield Change(f"CPUs {cpu} -> {node.cpu}", "cores", str(node.cpu), disruptive=True)
            if sockets != 1:
                yield Change(f"sockets {sockets} -> 1", "sockets", "1", disruptive=True)
        if (memory := int(options(config.get("memory"), "current").get("current", 512))) != node.memory_mib:
            yield Change(f"memory {memory} -> {node.memory_mib} MiB", "memory", str(node.memory_mib), disruptive=True)
        if (kind := hardware.cpu_type(config)) != self.vm.cpu_type:
            value = _edited(config.get("cpu"), "cputype", cputype=self.vm.cpu_type)
            yield Change(f"CPU type {kind} -> {self.vm.cpu_type}", "cpu", value, disruptive=True)
        # Other systems get their packages at first boot only, so their device stays as it was made.
        agent = hardware.has_agent(self.plan, node)
        if node.talos and (options(config.get("agent"), "enabled").get("enabled") == "1") != agent:
            value = _edited(config.get("agent"), "enabled", enabled=int(agent))
            yield Change(f"guest agent {'on' if agent else 'off'}", "agent", value, disruptive=True)

    def mtu(self) -> Iterator[Change]:
        """Proxmox would change it at once, but by unplugging the card."""
        now, wanted = options(self.config.get("net0")).get("mtu", "default"), self.plan.network.mtu
        if "net0" in self.config and now != str(wanted or "default"):
            value = _edited(self.config["net0"], "model", mtu=wanted)
            yield Change(f"MTU {now} -> {wanted or 'default'}", "net0", value, disruptive=True)

    def sizes(self) -> Iterator[Change]:
        for label, slot, gib in self.drives:
            if (now := size_of(self.config[slot])) < gib * GIB:
                yield Change(f"{label} {now // GIB} -> {gib} GiB", slot, f"{gib}G", resize=True)

    def flags(self) -> Iterator[Change]:
        for label, slot, _ in self.drives:
            value = self.config[slot]
            for flag, default, wanted in self._flags():
                now = options(value).get(flag, default)
                due = now in of_kind(flag, self.dropped) if wanted is None else True
                if due and now != (new := wanted or default):
                    value = _edited(value, "file", **{flag: wanted})
                    yield Change(f"{label}: {flag} {now} -> {new}", slot, value, disruptive=flag == "cache")

    def _flags(self) -> list[tuple[str, str, str | None]]:
        """With Proxmox's default, and the node's value. The one that needs no restart comes first."""
        backup = None if self.vm.disk_backup is None else str(int(self.vm.disk_backup))
        return [("backup", "1", backup), ("cache", "none", self.vm.disk_cache)]

    def disks(self) -> Iterator[Change]:
        node, waiting = self.node, hardware.data_disks(self.node, self.staged)
        # While the VM has yet to move, its new datastore may be on the new host alone.
        moving = of_kind("datastore", self.dropped)
        storage = hardware.storage_of(self.config[BOOT_SLOT]) if moving else node.datastore
        flags = {flag: wanted for flag, _, wanted in self._flags()}
        for disk in node.disks:
            if disk.name not in self.data:
                value = _edited(f"{storage}:{disk.size_gib}", "file", serial=disk.name, discard="on", iothread=1)
                value = _edited(value, "file", **flags)
                yield self._plug(f"new disk {disk.name}", "disk", waiting.get(disk.name), DATA_SLOTS, value)
        # A disk that an unfinished run added was never in a Plan that asked for consent, and may hold data by now.
        destroy = node.name in self.plan.rollout.allow_data_loss
        for name in sorted(of_kind("disk", self.dropped) & self.data.keys()):
            reason = f"disk {name} {'deleted' if destroy else 'detached, and kept as an unused disk'}"
            yield Change(reason, self.data[name], None, disruptive=True, destroy=destroy)

    def cards(self) -> Iterator[Change]:
        slots, waiting = _cards(self.config), _cards(self.staged)
        for nic in self.node.nics:
            mac, wanted = nic.mac.upper(), {"bridge": nic.bridge, "tag": nic.vlan, "mtu": nic.mtu}
            if not (slot := slots.get(mac)):
                value = _edited(f"virtio={mac}", "model", **wanted)
                yield self._plug(f"new card on {nic.bridge}", "network", waiting.get(mac), _CARD_SLOTS, value)
            elif any(options(self.config[slot]).get(key) != (it and str(it)) for key, it in wanted.items()):
                value = _edited(self.config[slot], "model", **wanted)
                yield Change(f"card {mac} changed", slot, value, disruptive=True)
        for mac in sorted(of_kind("card", self.dropped) & slots.keys()):
            yield Change(f"card {mac} removed", slots[mac], None, disruptive=True)

    def devices(self) -> Iterator[Change]:
        slots, dropped = defaultdict(list), of_kind("device", self.dropped)
        for slot in _DEVICE_SLOTS:
            slots[options(self.config.get(slot)).get("mapping")].append(slot)
        for at, device in enumerate(self.node.devices):
            if self.node.devices[:at].count(device) >= len(slots[device.mapping]):
                value = f"mapping={device.mapping},pcie={int(hardware.is_pcie(self.vm))},rombar=1"
                yield Change(f"new device {device.mapping}", self._free(_DEVICE_SLOTS), value, disruptive=True)
        for mapping, used in slots.items():
            for number, slot in enumerate(used):
                if mapping and f"{mapping}:{number}" in dropped:
                    yield Change(f"device {mapping} removed", slot, None, disruptive=True)

    def _plug(self, reason: str, feature: str, waiting: str | None, slots: Iterable[str], value: str) -> Change:
        """`waiting` is its slot after a hot-plug that failed. Asking again would make a second volume."""
        if waiting:
            return Change(reason, waiting, self.staged[waiting], disruptive=True)
        hot = {"1", feature} & set(re.split("[,; ]", str(self.config.get("hotplug", 1))))
        return Change(reason, self._free(slots), value, disruptive=not hot)

    def _free(self, slots: Iterable[str]) -> str:
        if not (slot := next((slot for slot in slots if slot not in self.taken), None)):
            raise KubewrightError(f"{self.node.name}: its VM has no slot left; remove a disk, card or device first")
        self.taken.add(slot)
        return slot

    def tags(self) -> Iterator[Change]:
        now = {tag.lower(): tag for tag in re.findall(r"[^;, ]+", str(self.config.get("tags", "")))}
        names = sorted((now.keys() - of_kind("tag", self.dropped)) | set(hardware.tags(self.plan, self.node)))
        if names != sorted(now):
            wanted = [now.get(name, name) for name in names]
            yield Change(f"tags -> {', '.join(wanted)}", "tags", ";".join(wanted))

    def startup(self) -> Iterator[Change]:
        # Any edit of this needs Sys.Modify on /, which a token has only when the stack has asked for an order.
        order, now = self.vm.startup_order, options(self.config.get("startup"), "order").get("order")
        if now in of_kind("order", self.dropped) if order is None else now != str(order):
            value = _edited(self.config.get("startup"), "order", order=order) or None
            yield Change(f"start-up order {now or 'none'} -> {'none' if order is None else order}", "startup", value)
