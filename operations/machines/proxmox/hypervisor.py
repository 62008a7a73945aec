"""Everything that happens to a Proxmox VM between its creation and its deletion."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.machines.proxmox import guests, hardware, images
from kubewright.operations.machines.proxmox.api import CONNECTIONS, Api, ProxmoxError
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import Change, Config
from kubewright.operations.machines.proxmox.preflight import Preflight
from kubewright.operations.progress import NotYet, together, wait
from kubewright.operations.reports import Finding, Pending

_SHUTDOWN = 180  # seconds that a guest gets before its power is cut


class Proxmox(Hypervisor):
    # The provider takes "already exists" for success. It then only grows disks and starts the VM.
    adopts = True

    @cached_property
    def api(self) -> Api:
        assert self.plan.proxmox
        return Api(self.plan.proxmox, self.job.credentials)

    @cached_property
    def _listed(self) -> dict[int, Guest]:
        """Where the guests were. It saves listing the whole cluster for each node, and is renewed on a miss."""
        return guests.index(self.api)

    def findings(self, creating: Sequence[Node]) -> list[Finding]:
        try:
            return Preflight(self.api, self.job, creating).findings()
        except ProxmoxError as error:
            return [Finding(error.problem, error.fix)]

    def inventory(self) -> dict[str, Machine]:
        known = {node.vm_id: node for node in (*self.plan.nodes, *self.job.run.departing, *self.job.run.rebuilding)}
        offline = {row["node"] for row in self.api.get("/nodes") if row["status"] != "online"}

        def machine(guest: Guest) -> Machine | None:
            if guest.host in offline:
                # It cannot be read, and leaving it out would say that it has gone.
                node = known.get(guest.id)
                return Machine(self.job.identity.mark(node), False, guest.host, str(guest.id)) if node else None
            config = guests.config_of(self.api, guest)
            return self._machine(guest, config) if config else None

        likely = [
            guest
            for guest in guests.index(self.api).values()
            if guest.kind == "qemu"
            and (guest.id in known or not guest.name or guest.name.startswith(f"{self.plan.name}-"))
        ]
        found = [one for one in together(machine, likely, CONNECTIONS) if one]
        # A leftover under an earlier id must not hide the node's own VM, so that one goes last.
        found.sort(key=lambda one: int(one.handle) in known)
        return {one.mark.node: one for one in found}

    def occupant(self, node: Node) -> Machine | None:
        guest = guests.index(self.api).get(node.vm_id or 0)
        config = guests.config_of(self.api, guest) if guest else None
        if not guest or config is None:
            return None
        machine = self._machine(guest, config, exact=True)
        if not machine or machine.mark.node != node.name:
            raise guests.taken(guest, node)
        return machine

    def has_image(self, node: Node) -> bool:
        assert node.image and node.host
        return images.file_name(node.image) in images.Store(self.api, node.host).files()

    def fetch_image(self, node: Node) -> None:
        images.fetch(self.api, node)

    def remove(self, machine: Machine) -> None:
        guest = guests.index(self.api).get(int(machine.handle))
        config = guests.config_of(self.api, guest) if guest else None
        if not guest or not config or hardware.mark_of(guest.id, config) != machine.mark:
            return
        name = machine.mark.node
        if self._running(guest):
            self.api.finish(self.api.call("POST", f"{guest.path}/status/stop"), name, "the power-off")
        self.api.finish(self.api.call("DELETE", guest.path, {"purge": 1}), name, "the deletion")

    def pending(self, node: Node) -> Pending:
        guest, config, staged = self._read(node)
        changes = hardware.changes(self.plan, node, config)
        live = [change.reason for change in changes if not change.disruptive]
        live += [f"a change of {key} by hand is waiting for a restart" for key in self._strays(node, config, staged)]
        disruptive = [change.reason for change in changes if change.disruptive]
        if not self._running(guest):
            disruptive.insert(0, "it is powered off")
        return Pending(tuple(live), tuple(disruptive))

    def update(self, node: Node) -> None:
        guest, config, staged = self._read(node)
        if strays := self._strays(node, config, staged):
            self.api.call("PUT", f"{guest.path}/config", {"revert": ",".join(strays)})
        self._apply(node, guest, [one for one in hardware.changes(self.plan, node, config) if not one.disruptive])

    def restart(self, node: Node) -> None:
        guest, _, _ = self._read(node)
        if self._running(guest):
            request = {"timeout": _SHUTDOWN, "forceStop": 1}
            task = self.api.call("POST", f"{guest.path}/status/shutdown", request)
            self.api.finish(task, node.name, "the shutdown", _SHUTDOWN + 120)
            self._await_power(node, guest, on=False)
        try:
            # Staged values become the config when the VM stops or starts, so they are what is compared.
            guest, _, staged = self._read(node)
            self._apply(node, guest, hardware.changes(self.plan, node, staged))
        except KubewrightError:
            with suppress(KubewrightError):  # a refused change should not also leave the node down
                self.start(node)
            raise
        self.start(node)

    def start(self, node: Node) -> None:
        guest, _, _ = self._read(node)
        if not self._running(guest):
            self.api.finish(self.api.call("POST", f"{guest.path}/status/start"), node.name, "the start")
            self._await_power(node, guest, on=True)

    def _machine(self, guest: Guest, config: Config, exact: bool = False) -> Machine | None:
        mark = guests.owned(guest, config, self.job.identity.cluster_id)
        if not mark:
            return None
        running = guest.status == "running" and not exact
        return Machine(mark, running or self._running(guest), guest.host, str(guest.id))

    def _running(self, guest: Guest) -> bool:
        return bool(self.api.get(f"{guest.path}/status/current")["status"] == "running")

    def _await_power(self, node: Node, guest: Guest, on: bool) -> None:
        """For a VM under high availability, the task ends as soon as the request is queued."""

        def reached() -> None:
            if self._running(guest) != on:
                raise NotYet(f"{guest} is still {'off' if on else 'on'}")

        wait(node.name, "power-on" if on else "power-off", reached, _SHUTDOWN + 120)

    def _read(self, node: Node) -> tuple[Guest, Config, Config]:
        """The node's own VM wherever it is now, the config that it runs with, and that of its next start."""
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
            raise ProxmoxError(f"{node.name}: VM {node.vm_id} does not exist", "run `pulumi up --refresh`")
        config = {row["key"]: row["value"] for row in rows if "value" in row}
        staged = {row["key"]: row.get("pending", row.get("value")) for row in rows if not row.get("delete")}
        mark = guests.owned(guest, config, self.job.identity.cluster_id)
        if not mark or mark.node != node.name:
            raise guests.usurped(self.api, guest, node.name)
        return guest, config, staged

    def _strays(self, node: Node, config: Config, staged: Config) -> list[str]:
        """Keys that are right now, and would stop being so at the next start."""
        wrong = {change.key for change in hardware.changes(self.plan, node, config)}
        return sorted({change.key for change in hardware.changes(self.plan, node, staged)} - wrong)

    def _apply(self, node: Node, guest: Guest, changes: Sequence[Change]) -> None:
        if request := {change.key: change.value for change in changes if not change.resize}:
            self.api.call("PUT", f"{guest.path}/config", request)
        for change in changes:
            if change.resize:
                task = self.api.call("PUT", f"{guest.path}/resize", {"disk": change.key, "size": change.value})
                self.api.finish(task, node.name, f"the growth of {change.key}")
