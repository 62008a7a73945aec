"""Changing the VM of a node, and turning it off and on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node, Plan
from kubewright.operations.machines.proxmox import guests, hardware, obstacles
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import Change, Config
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import NotYet, wait

_SHUTDOWN = 180  # seconds that a guest gets before its power is cut


class Missing(ProxmoxError):
    """The node has no VM."""


class Vm(NamedTuple):
    guest: Guest
    config: Config  # what it runs with
    staged: Config  # what it has after its next stop or start


class Vms:
    """`dropped_tags` are those that the stack file once had."""

    def __init__(self, api: Api, plan: Plan, cluster_id: str, dropped_tags: Sequence[str] = ()) -> None:
        self.api, self.plan, self.cluster_id, self.dropped_tags = api, plan, cluster_id, dropped_tags

    @cached_property
    def _listed(self) -> dict[int, Guest]:
        """Where the guests were. It saves listing the whole cluster for each node, and is renewed on a miss."""
        return guests.index(self.api)

    def pending(self, node: Node) -> Pending:
        vm = self._read(node)
        changes = self._changes(node, vm.config)
        live = [change.reason for change in changes if not change.disruptive]
        live += [f"a change of {key} by hand is waiting for a restart" for key in self._strays(node, vm)]
        disruptive = [change.reason for change in changes if change.disruptive]
        if not guests.is_running(self.api, vm.guest):
            disruptive.insert(0, "it is powered off")
        return Pending(tuple(live), tuple(disruptive))

    def require_free(self, node: Node, deleting: bool) -> None:
        try:
            guest, config, staged = self._unlocked(node)
        except Missing:
            return
        found = list(obstacles.of_protection(guest, config, deleting))
        if not deleting:
            bridges = obstacles.bridges_of(self.api, guest.host)
            found += obstacles.of_cards(self.plan, guest.host, [node], bridges, lambda: [config], starting=True)
            found += obstacles.of_cpu_type(self.api, guest.host)
            found += obstacles.of_hand_edits(guest, node, staged)
        obstacles.refuse(node.name, found)

    def update(self, node: Node) -> None:
        def live(vm: Vm) -> list[Change]:
            return [change for change in self._changes(node, vm.config) if not change.disruptive]

        vm = self._read(node)
        if not live(vm) and not self._strays(node, vm):
            return  # so that a backup holds up nothing else
        vm = self._unlocked(node)
        if strays := self._strays(node, vm):
            self.api.call("PUT", f"{vm.guest.path}/config", {"revert": ",".join(strays)})
        self._apply(node, vm.guest, live(vm))

    def restart(self, node: Node) -> None:
        guest, config, _ = self._unlocked(node)
        if guests.is_hibernated(config):
            self._power_on(node, guest)
        if guests.is_running(self.api, guest):
            request = {"timeout": _SHUTDOWN, "forceStop": 1}
            task = self.api.call("POST", f"{guest.path}/status/shutdown", request)
            self.api.finish(task, node.name, "the shutdown", _SHUTDOWN + 120)
            self._await_power(node, guest, on=False)
        self._change_and_start(node, self._unlocked(node), config)

    def start(self, node: Node) -> None:
        vm = self._read(node)
        if guests.is_running(self.api, vm.guest):
            return
        vm = self._unlocked(node)
        if node.name in self.plan.rollout.hold or guests.is_hibernated(vm.config):
            self._power_on(node, vm.guest)
        else:
            self._change_and_start(node, vm, vm.config)

    def _change_and_start(self, node: Node, vm: Vm, before: Config) -> None:
        """Neither a change that is refused, nor one with which the VM does not start, may leave the node down."""
        try:
            self._apply(node, vm.guest, self._changes(node, vm.staged))
        except KubewrightError:
            with suppress(KubewrightError):
                self._power_on(node, vm.guest)
            raise
        try:
            self._power_on(node, vm.guest)
        except ProxmoxError as error:
            suspects = [change for change in self._changes(node, before) if change.disruptive]
            if not suspects or guests.is_running(self.api, vm.guest):
                raise
            old = {change.key: before.get(change.key) for change in suspects}
            unset = ",".join(key for key, value in old.items() if value is None)
            self.api.call("PUT", f"{vm.guest.path}/config", old | {"delete": unset or None})
            self._power_on(node, vm.guest)
            raise ProxmoxError(
                f"{node.name}: does not start with {', '.join(change.reason for change in suspects)} "
                f"({error.problem.removeprefix(f'{node.name}: ')}), and runs again as it was",
                "correct or take back that edit, and run `pulumi up`",
            ) from None

    def _power_on(self, node: Node, guest: Guest) -> None:
        if not guests.is_running(self.api, guest):
            self.api.finish(self.api.call("POST", f"{guest.path}/status/start"), node.name, "the start")
            self._await_power(node, guest, on=True)

    def _await_power(self, node: Node, guest: Guest, on: bool) -> None:
        """For a VM under high availability, the task ends as soon as the request is queued."""

        def reached() -> None:
            if guests.is_running(self.api, guest) != on:
                raise NotYet(f"{guest} is still {'off' if on else 'on'}")

        wait(node.name, "power-on" if on else "power-off", reached, _SHUTDOWN + 120)

    def _read(self, node: Node) -> Vm:
        """The node's own VM, wherever it is now."""
        for attempt in (1, 2):
            guest = self._listed.get(node.vm_id or 0)
            try:
                if guest:
                    rows = self.api.get(f"{guest.path}/pending")
                    break
            except ProxmoxError as error:
                if attempt == 2 or error.status < 500:
                    raise
            self._listed = guests.index(self.api)
        else:
            raise Missing(f"{node.name}: VM {node.vm_id} does not exist", "run `pulumi up --refresh`")
        config = {row["key"]: row["value"] for row in rows if "value" in row}
        staged = {row["key"]: row.get("pending", row.get("value")) for row in rows if not row.get("delete")}
        mark = guests.owned(guest, config, self.cluster_id)
        if not mark or mark.node != node.name:
            raise guests.usurped(self.api, guest, node.name)
        return Vm(guest, config, staged)

    def _unlocked(self, node: Node) -> Vm:
        def attempt() -> Vm:
            vm = self._read(node)  # each time, since a migration ends on another host
            guests.require_unlocked(vm.guest, vm.config)
            return vm

        return wait(node.name, "its VM", attempt, self.plan.rollout.timeout)

    def _changes(self, node: Node, config: Config) -> list[Change]:
        return hardware.changes(self.plan, node, config, self.dropped_tags)

    def _strays(self, node: Node, vm: Vm) -> list[str]:
        """Keys that are right now, and would stop being so at the next start."""
        wrong = {change.key for change in self._changes(node, vm.config)}
        return sorted({change.key for change in self._changes(node, vm.staged)} - wrong)

    def _apply(self, node: Node, guest: Guest, changes: Sequence[Change]) -> None:
        if request := {change.key: change.value for change in changes if not change.resize}:
            self.api.call("PUT", f"{guest.path}/config", request)
        for change in changes:
            if change.resize:
                task = self.api.call("PUT", f"{guest.path}/resize", {"disk": change.key, "size": change.value})
                self.api.finish(task, node.name, f"the growth of {change.key}")
