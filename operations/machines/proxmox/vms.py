"""Changing the VM of a node, and turning it off and on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from kubewright.model.dropped import of_kind
from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Run
from kubewright.operations.machines.proxmox import differences, guests, obstacles, pools
from kubewright.operations.machines.proxmox.api import Api, Outdated, ProxmoxError
from kubewright.operations.machines.proxmox.differences import Change
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import DATA_SLOTS, Config
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import NotYet, wait

_SHUTDOWN = 180  # seconds that a guest gets before its power is cut


class Missing(ProxmoxError):
    """The node has no VM."""


class Vm(NamedTuple):
    guest: Guest
    config: Config  # what it runs with
    staged: Config  # what it has after its next stop or start


def dropped_by(run: Run, node: Node) -> tuple[str, ...]:
    return *run.dropped.get(node.name, ()), *(f"tag:{tag}" for tag in run.dropped_tags)


def destination(plan: Plan, node: Node, guest: Guest, dropped: Collection[str]) -> str:
    """A VM that a person or HA has moved stays there, until the stack file moves it or empties that host."""
    assert plan.proxmox and node.host
    return node.host if of_kind("host", dropped) or guest.host in plan.proxmox.maintenance else guest.host


class Vms:
    """Without a run, nothing is taken away from a VM."""

    def __init__(self, api: Api, plan: Plan, cluster_id: str, run: Run | None = None) -> None:
        self.api, self.plan, self.cluster_id, self.run = api, plan, cluster_id, run

    @cached_property
    def _listed(self) -> dict[int, Guest]:
        """Where the guests were. It saves listing the whole cluster for each node, and is renewed on a miss."""
        return guests.index(self.api)

    def dropped(self, node: Node) -> tuple[str, ...]:
        return dropped_by(self.run, node) if self.run else ()

    def destination(self, node: Node, guest: Guest) -> str:
        return destination(self.plan, node, guest, self.dropped(node))

    def pending(self, node: Node) -> Pending:
        vm = self.read(node)
        changes = self.changes(node, vm.config, vm.staged)
        live = [change.reason for change in changes if not change.disruptive] + self._other_pool(node, vm.guest)
        live += [f"a change of {key} by hand is waiting for a restart" for key in self._strays(node, vm)]
        disruptive = [change.reason for change in changes if change.disruptive]
        if not guests.is_running(self.api, vm.guest):
            disruptive.insert(0, "it is powered off")
        return Pending(tuple(live), tuple(disruptive))

    def require_free(self, node: Node, deleting: bool) -> None:
        try:
            guest, config, staged = self.unlocked(node)
        except Missing:
            return
        found = list(obstacles.of_protection(guest, config, deleting))
        if not deleting:
            host = self.destination(node, guest)
            bridges = obstacles.bridges_of(self.api, host)
            found += obstacles.of_cards(self.plan, host, [node], bridges, lambda: [config], starting=True)
            found += obstacles.of_cpu_type(self.api, self.plan, host, [node])
            found += obstacles.of_hand_edits(guest, node, staged)
            found += obstacles.of_removals(guest, config, self.changes(node, staged))
        obstacles.refuse(node.name, found)

    def update(self, node: Node) -> None:
        def live(vm: Vm) -> list[Change]:
            return [change for change in self.changes(node, vm.config, vm.staged) if not change.disruptive]

        vm = self.read(node)
        if self._other_pool(node, vm.guest):
            pools.move(self.api, vm.guest, pool := self.plan.vm(node).pool)
            self._listed[vm.guest.id] = replace(vm.guest, pool=pool)
        if not live(vm) and not self._strays(node, vm):
            return  # so that a backup holds up nothing else
        vm = self.unlocked(node)
        if strays := self._strays(node, vm):
            self._configure(node, vm.guest, {"revert": ",".join(strays)})
        wanted, failure = {change.reason for change in live(vm)}, None
        try:
            self.apply(node, live)
        except ProxmoxError as error:
            failure = error
        # A hot-plug that fails is left waiting for the next start, with an error or without.
        vm = self.read(node)
        waiting = [
            it.reason for it in self.changes(node, vm.config, vm.staged) if it.disruptive and it.reason in wanted
        ]
        if waiting:
            why = f" ({failure.problem.removeprefix(f'{node.name}: ')})" if failure else ""
            raise ProxmoxError(
                f"{node.name}: {', '.join(waiting)} could not be plugged in while it runs{why}",
                "run `pulumi up` again, which restarts the node for that",
            )
        if failure:
            raise failure

    def restart(self, node: Node) -> None:
        before = self.shut_down(node)
        self._change_and_start(node, before, lambda vm: self.changes(node, vm.staged))

    def shut_down(self, node: Node) -> Config:
        """Returns the config that it ran with."""
        guest, config, _ = self.unlocked(node)
        if guests.is_hibernated(config):
            self.power_on(node, guest)
        if guests.is_running(self.api, guest):
            request = {"timeout": _SHUTDOWN, "forceStop": 1}
            task = self.api.call("POST", f"{guest.path}/status/shutdown", request)
            self.api.finish(task, node.name, "the shutdown", _SHUTDOWN + 120)
            self._await_power(node, guest, on=False)
        return config

    def start(self, node: Node) -> None:
        def due(vm: Vm) -> list[Change]:
            """The guest has had no chance to let go of a disk, and a new card or device may be on the next host."""
            moving = self.destination(node, vm.guest) != vm.guest.host
            return [] if moving else [it for it in self.changes(node, vm.staged) if not it.removes_disk]

        vm = self.read(node)
        if guests.is_running(self.api, vm.guest):
            return
        vm = self.unlocked(node)
        if node.name in self.plan.rollout.hold or guests.is_hibernated(vm.config):
            self.power_on(node, vm.guest)
        else:
            self._change_and_start(node, vm.config, due)

    def _change_and_start(self, node: Node, before: Config, due: Callable[[Vm], Sequence[Change]]) -> None:
        """Neither a change that is refused, nor one with which the VM does not start, may leave the node down."""
        guest = self.unlocked(node).guest
        try:
            self.apply(node, due)
        except KubewrightError:
            with suppress(KubewrightError):
                self.power_on(node, guest)
            raise
        try:
            self.power_on(node, guest)
        except ProxmoxError as error:
            # A disk that has come or gone is not taken back.
            suspects = [
                change
                for change in self.changes(node, before)
                if change.disruptive and not change.removes_disk and change.key not in {*DATA_SLOTS} - before.keys()
            ]
            if not suspects or guests.is_running(self.api, guest):
                raise
            self._configure(node, guest, _request({change.key: before.get(change.key) for change in suspects}))
            self.power_on(node, guest)
            raise ProxmoxError(
                f"{node.name}: does not start with {', '.join(change.reason for change in suspects)} "
                f"({error.problem.removeprefix(f'{node.name}: ')}), and runs again as it was",
                "correct or take back that edit, and run `pulumi up`",
            ) from None

    def power_on(self, node: Node, guest: Guest) -> None:
        if not guests.is_running(self.api, guest):
            self.api.finish(self.api.call("POST", f"{guest.path}/status/start"), node.name, "the start")
            self._await_power(node, guest, on=True)

    def _await_power(self, node: Node, guest: Guest, on: bool) -> None:
        """For a VM under high availability, the task ends as soon as the request is queued."""

        def reached() -> None:
            if guests.is_running(self.api, guest) != on:
                raise NotYet(f"{guest} is still {'off' if on else 'on'}")

        wait(node.name, "power-on" if on else "power-off", reached, _SHUTDOWN + 120)

    def read(self, node: Node) -> Vm:
        """The node's own VM, wherever it is now."""
        for attempt in (1, 2):
            guest = self._listed.get(node.vm_id or 0)
            try:
                if guest and guest.host not in self.plan.lost_hosts:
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

    def unlocked(self, node: Node) -> Vm:
        def attempt() -> Vm:
            vm = self.read(node)  # each time, since a migration ends on another host
            guests.require_unlocked(vm.guest, vm.config)
            return vm

        return wait(node.name, "its VM", attempt, self.plan.rollout.timeout)

    def changes(self, node: Node, config: Config, staged: Config | None = None) -> list[Change]:
        return differences.changes(self.plan, node, config, self.dropped(node), staged)

    def _other_pool(self, node: Node, guest: Guest) -> list[str]:
        return pools.difference(guest, self.plan.vm(node).pool, self.dropped(node))

    def _strays(self, node: Node, vm: Vm) -> list[str]:
        """Keys that are right now, and would stop being so at the next start."""
        wrong = {change.key for change in self.changes(node, vm.config, vm.staged)}
        waiting = {key for key in {*vm.config, *vm.staged} if vm.config.get(key) != vm.staged.get(key)}
        return sorted({change.key for change in self.changes(node, vm.staged)} & waiting - wrong)

    def apply(self, node: Node, due: Callable[[Vm], Sequence[Change]]) -> None:
        def attempt() -> tuple[Guest, Sequence[Change]]:
            vm = self.unlocked(node)
            changes = due(vm)
            if request := _request({change.key: change.value for change in changes if not change.resize}):
                # The CSI driver edits the same config, and a killed step's task may still be adding the disk.
                request["digest"] = vm.config["digest"]
                request["force"] = 1 if any(change.destroy for change in changes) else None
                try:
                    self._configure(node, vm.guest, request)
                except Outdated:
                    raise NotYet("its config keeps changing") from None
            return vm.guest, changes

        guest, changes = wait(node.name, "its VM", attempt, self.plan.rollout.timeout)
        for change in changes:
            if change.resize:
                task = self.api.call("PUT", f"{guest.path}/resize", {"disk": change.key, "size": change.value})
                self.api.finish(task, node.name, f"the growth of {change.key}")

    def _configure(self, node: Node, guest: Guest, request: Mapping[str, object]) -> None:
        self.api.finish(self.api.call("POST", f"{guest.path}/config", request), node.name, "the change of its config")


def _request(values: Mapping[str, object]) -> dict[str, object]:
    """A value of None deletes its key."""
    unset = ",".join(key for key, value in values.items() if value is None)
    return {**values, "delete": unset or None} if values else {}
