"""Everything that happens to a Proxmox VM between its creation and its deletion."""

from collections.abc import Sequence
from functools import cached_property

from kubewright.model.plan import Node
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.machines.proxmox import guests, hardware, images, obstacles
from kubewright.operations.machines.proxmox.api import CONNECTIONS, Api, ProxmoxError
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import Config
from kubewright.operations.machines.proxmox.migration import Migration
from kubewright.operations.machines.proxmox.preflight import Preflight
from kubewright.operations.machines.proxmox.vms import Vms
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import together, wait


def _may_be_named_for(guest: Guest, cluster: str) -> bool:
    return not guest.name or guest.name.startswith(f"{cluster}-")


class Proxmox(Hypervisor):
    # The provider takes "already exists" for success. It then only grows disks and starts the VM.
    adopts = True

    @cached_property
    def api(self) -> Api:
        assert self.plan.proxmox
        return Api(self.plan.proxmox, self.job.credentials)

    @cached_property
    def _vms(self) -> Vms:
        return Vms(self.api, self.plan, self.job.identity.cluster_id, self.job.run)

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
            and guest.host not in self.plan.lost_hosts
            and (guest.id in known or self.plan.name in guest.tags or _may_be_named_for(guest, self.plan.name))
        ]
        found = [one for one in together(machine, likely, CONNECTIONS) if one]
        # A leftover under an earlier id must not hide the node's own VM, so that one goes last.
        found.sort(key=lambda one: int(one.handle) in known)
        return {one.mark.node: one for one in found}

    def occupant(self, node: Node) -> Machine | None:
        guest = guests.index(self.api).get(node.vm_id or 0)
        if guest and guest.host in self.plan.lost_hosts:
            raise guests.taken(guest, self.plan, node)
        config = guests.config_of(self.api, guest) if guest else None
        if not guest or config is None:
            return None
        machine = self._machine(guest, config, exact=True)
        if not machine or machine.mark.node != node.name:
            raise guests.taken(guest, self.plan, node)
        return machine

    def has_image(self, node: Node) -> bool:
        assert node.image and node.host
        return images.file_name(node.image) in images.Store(self.api, node.host).files()

    def fetch_image(self, node: Node) -> None:
        images.fetch(self.api, node, self.plan.key(node, "image"))

    def remove(self, machine: Machine) -> None:
        name = machine.mark.node

        def unlocked() -> Guest | None:
            guest = guests.index(self.api).get(int(machine.handle))
            config = guests.config_of(self.api, guest) if guest else None
            if not guest or not config or hardware.mark_of(guest.id, config) != machine.mark:
                return None
            obstacles.refuse(name, obstacles.of_protection(guest, config, deleting=True))
            guests.require_unlocked(guest, config)
            return guest

        if guest := wait(name, "its VM", unlocked, self.plan.rollout.timeout):
            if guests.is_running(self.api, guest):
                self.api.finish(self.api.call("POST", f"{guest.path}/status/stop"), name, "the power-off")
            self.api.finish(self.api.call("DELETE", guest.path, {"purge": 1}), name, "the deletion")

    def pending(self, node: Node) -> Pending:
        return self._vms.pending(node)

    def require_free(self, node: Node, deleting: bool) -> None:
        self._vms.require_free(node, deleting)

    def update(self, node: Node) -> None:
        self._vms.update(node)

    def restart(self, node: Node) -> None:
        self._vms.restart(node)

    def stop(self, node: Node) -> None:
        self._vms.shut_down(node)

    def start(self, node: Node) -> None:
        self._vms.start(node)

    def misplaced(self, node: Node) -> list[str]:
        return Migration(self._vms, node).reasons()

    def require_movable(self, node: Node) -> None:
        Migration(self._vms, node).require_possible()

    def migrate(self, node: Node) -> None:
        Migration(self._vms, node).run()

    def _machine(self, guest: Guest, config: Config, exact: bool = False) -> Machine | None:
        mark = guests.owned(guest, config, self.job.identity.cluster_id)
        if not mark:
            return None
        running = guest.status == "running" and not exact
        return Machine(mark, running or guests.is_running(self.api, guest), guest.host, str(guest.id))
