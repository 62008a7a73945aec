"""Moving a node's VM to another host or datastore."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kubewright.model.dropped import of_kind
from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.machines.proxmox import guests, hardware, obstacles
from kubewright.operations.machines.proxmox.api import ProxmoxError
from kubewright.operations.machines.proxmox.hardware import options, storage_of
from kubewright.operations.machines.proxmox.vms import Vm, Vms
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import NotYet, say, wait

_COPY = 12 * 3600  # seconds; terabytes take hours, and the task goes on whether or not we wait
_MOVES = ("qmigrate", "hamigrate", "qmmove")
_OF_THE_HOST = ("host", "max")  # a running guest would crash on a CPU that lacks a feature of the last one

Row = dict[str, Any]


class Migration:
    def __init__(self, vms: Vms, node: Node) -> None:
        self.vms, self.api, self.node = vms, vms.api, node

    def reasons(self) -> list[str]:
        node, dropped = self.node, self.vms.dropped(self.node)
        if not (of_kind("host", dropped) or of_kind("datastore", dropped) or self.api.settings.maintenance):
            return []
        vm = self.vms.read(node)
        found = [f"host {vm.guest.host} -> {node.host}"] if self._changes_host(vm) else []
        if storages := sorted({storage_of(vm.config[slot]) for slot in self._strays(vm)}):
            found.append(f"datastore {', '.join(storages)} -> {node.datastore}")
        return found

    def require_possible(self) -> None:
        obstacles.refuse(self.node.name, self._obstacles(self._idle()))

    def run(self) -> None:
        vm = self._idle()
        # Disks that go to a shared storage are then copied once, and not to the new host first.
        if self._is_shared_datastore(vm):
            vm = self._move_disks(vm)
        if self._changes_host(vm):
            vm = self._move_vm(vm)
        try:
            self._move_disks(vm)
        finally:
            self.vms.start(self.node)

    def _changes_host(self, vm: Vm) -> bool:
        return self.vms.destination(self.node, vm.guest) != vm.guest.host

    def _strays(self, vm: Vm) -> list[str]:
        """The slots of the node's own disks that are due on another datastore. The CSI driver's are none of them."""
        if not of_kind("datastore", self.vms.dropped(self.node)):
            return []
        own = hardware.own_slots(self.node, vm.config)
        return [slot for slot in own if storage_of(vm.config[slot]) != self.node.datastore]

    def _storages(self, host: str) -> dict[str, Row]:
        rows = self.api.get(f"/nodes/{host}/storage")
        return {row["storage"]: row for row in rows if row.get("active") and row.get("enabled", 1)}

    def _is_shared_datastore(self, vm: Vm) -> bool:
        return bool(self._storages(vm.guest.host).get(str(self.node.datastore), {}).get("shared"))

    def _idle(self) -> Vm:
        """A killed step's task goes on in Proxmox. The move of a disk sets no lock that would tell."""

        def attempt() -> None:
            guest = self.vms.read(self.node).guest
            tasks = self.api.get(f"/nodes/{guest.host}/tasks", vmid=guest.id, source="active")
            if any(task["type"] in _MOVES for task in tasks):
                raise NotYet(f"{guest} is still being moved")

        wait(self.node.name, "its VM", attempt, _COPY)
        return self.vms.unlocked(self.node)

    def _preconditions(self, vm: Vm) -> Row:
        return dict(self.api.get(f"{vm.guest.path}/migrate", target=self.node.host))

    def _obstacles(self, vm: Vm) -> Iterator[Finding]:
        node, guest, strays = self.node, vm.guest, self._strays(vm)
        target = self.vms.destination(node, guest)
        there = self._storages(target)
        if strays and "images" not in there.get(str(node.datastore), {}).get("content", ""):
            yield Finding(f"{target} has no active storage {node.datastore} for disk images", "change `datastore`")
        if strays and "parent" in vm.config:
            yield Finding(f"{guest} has snapshots, which keep its disks where they are", "delete them in Proxmox")
        if target == guest.host:
            return
        yield from self._ties(vm)
        here = self._storages(guest.host)
        for slot, volume in hardware.volumes(vm.config).items():
            storage = storage_of(volume)
            follows = slot in strays and (self._is_shared_datastore(vm) or not here.get(storage, {}).get("shared"))
            if storage not in there and not follows:
                fix = "make it available there, or change `datastore` too"
                yield Finding(f"{volume} ({slot}) needs the storage {storage}, which {target} lacks", fix)
        bridges, going = obstacles.bridges_of(self.api, target), self._going(vm)
        yield from obstacles.of_cards(self.vms.plan, target, [node], bridges, lambda: [vm.config], starting=True)
        yield from obstacles.of_cpu_type(self.api, self.vms.plan, target, [node])
        planned = {card.bridge for card in hardware.cards(self.vms.plan, node)}
        for slot in sorted(key for key in vm.config.keys() - going if key.startswith("net")):
            if (bridge := options(vm.config[slot]).get("bridge")) and bridge not in {*bridges, *planned}:
                yield Finding(f"its card {slot} is on {bridge}, which {target} lacks", "remove that card")

    def _ties(self, vm: Vm) -> Iterator[Finding]:
        """What only the present host has."""
        guest, target, known = vm.guest, self.node.host, self._preconditions(vm)
        stay = f"keep the node on {guest.host}"
        for disk in known["local_disks"]:
            volume = disk["volid"]
            if "-pvc-" in volume:
                fix = f"move its data to a shared storage class or delete its claim, or {stay}"
                yield Finding(f"the CSI volume {volume} is attached, and lies on {guest.host} alone", fix)
            elif hardware.owner_of(volume) != guest.id:
                yield Finding(f"{volume} is attached, and lies on {guest.host} alone", f"detach it, or {stay}")
        barred = (known.get("not_allowed_nodes") or {}).get(target) or {}
        unmapped = set(known["local_resources"]) - set(known.get("mapped-resources", ()))
        for slot in sorted({*unmapped, *barred.get("unavailable-resources", ())} - self._going(vm)):
            device = options(vm.config.get(slot)).get("mapping") or vm.config.get(slot, slot)
            fix = f"remove it, map such a device on {target} too, or {stay}"
            yield Finding(f"the device {device} ({slot}) ties it to {guest.host}", fix)
        for rule in barred.get("blocking-ha-resources", ()):
            yield Finding(f"an HA rule ({rule['cause']}, {rule['sid']}) keeps it off {target}", "change that rule")

    def _going(self, vm: Vm) -> set[str]:
        """The slots of the cards and devices that the node loses."""
        gone = (change for change in self.vms.changes(self.node, vm.config) if change.value is None)
        return {change.key for change in gone if change.key.startswith(("net", "hostpci"))}

    def _why_not_live(self, vm: Vm) -> str:
        mapped = self._preconditions(vm).get("mapped-resource-info") or {}
        if fixed := [device["name"] for device in mapped.values() if not device.get("live-migration")]:
            return f"the device {fixed[0]} cannot move while it runs"
        if (kind := hardware.cpu_type(vm.config)) in _OF_THE_HOST:
            return f"its CPU type is {kind}"
        return "it loses a card or device" if self._going(vm) else ""

    def _move_vm(self, vm: Vm) -> Vm:
        node = self.node
        if guests.is_running(self.api, vm.guest):
            if not (reason := self._why_not_live(vm)):
                try:
                    return self._send(vm)
                except ProxmoxError as error:
                    if error.status not in (0, 500):  # a stop would not help
                        raise
                    reason = error.problem.removeprefix(f"{node.name}: ")
                if not self._changes_host(vm := self._idle()):
                    return vm
            say(node.name, f"stopping for the move: {reason}")
        self.vms.shut_down(node)
        try:
            going = self._going(vm)
            self.vms.apply(node, lambda now: [it for it in self.vms.changes(node, now.staged) if it.key in going])
            return self._send(self.vms.unlocked(node))
        except KubewrightError:
            with suppress(KubewrightError):
                self.vms.power_on(node, self.vms.read(node).guest)
            raise

    def _send(self, vm: Vm) -> Vm:
        node = self.node
        # Proxmox skips the shared ones in this map.
        storages = ",".join(sorted({f"{storage_of(vm.config[slot])}:{node.datastore}" for slot in self._strays(vm)}))
        request = {"target": node.host, "targetstorage": storages or None}
        live = {"online": 1, "with-local-disks": 1} if guests.is_running(self.api, vm.guest) else {}
        task = self.api.call("POST", f"{vm.guest.path}/migrate", request | live)
        self.api.finish(task, node.name, f"the migration to {node.host}", _COPY)

        def arrived() -> None:
            """For a VM under high availability, the task ends as soon as the request is queued."""
            if (host := self.vms.read(node).guest.host) != node.host:
                raise NotYet(f"it is still on {host}")

        wait(node.name, f"its arrival on {node.host}", arrived, self.vms.plan.rollout.timeout)
        return self.vms.unlocked(node)

    def _move_disks(self, vm: Vm) -> Vm:
        for slot in self._strays(vm):
            request = {"disk": slot, "storage": self.node.datastore, "delete": 1}
            task = self.api.call("POST", f"{vm.guest.path}/move_disk", request)
            self.api.finish(task, self.node.name, f"the move of {slot} to {self.node.datastore}", _COPY)
        return self.vms.read(self.node)
