"""Brings the existing members to the Plan. It asks the nodes what differs, so it also undoes a reverted change."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import NotYet, counted, say, together, wait
from kubewright.operations.steps import scheduler, service
from kubewright.operations.steps.disruption import batches, vacate
from kubewright.operations.steps.drain import await_detached, is_disrupted, note, uncordon
from kubewright.operations.steps.gate import require_healthy_others
from kubewright.operations.steps.labels import sync_labels
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.service import await_well, return_to_service


@dataclass(frozen=True)
class _Work:
    machine: Pending
    system: Pending
    moves: tuple[str, ...]

    @property
    def cycles(self) -> bool:
        """Whether the machine is to restart. What the system lacks may come only with that, so it waits."""
        return bool(self.machine.disruptive)

    @property
    def disruptive(self) -> tuple[str, ...]:
        return self.moves + self.machine.disruptive + self.system.disruptive


def rollout(live: Live) -> None:
    roll(live, live.plan.nodes)


def roll(live: Live, some: Sequence[Node]) -> None:
    def differences(node: Node) -> _Work:
        moves = tuple(live.hypervisor.misplaced(node))
        return _Work(live.hypervisor.pending(node), live.distribution.pending(node), moves)

    nodes = live.placed([node for node in _members(live, list(some)) if node.name not in live.limits.hold])
    work = dict(zip((node.name for node in nodes), together(differences, nodes), strict=True))
    # What the hypervisor changes live restarts no service, and without Kubernetes there is none to watch.
    quiet = [n for n in nodes if not (live.has_kubernetes and work[n.name].system.live) or work[n.name].cycles]
    together(lambda node: _update(live, node, work[node.name]), quiet)
    if not live.has_kubernetes:
        _roll_without_kubernetes(live, some, [node for node in nodes if work[node.name].disruptive], work)
        return

    registered = live.kube.nodes()
    together(lambda node: sync_labels(live, node), nodes)
    due = [node for node in nodes if work[node.name].disruptive or work[node.name].system.live]
    half_done = {name for name, found in registered.items() if is_disrupted(found)}
    for node in live.placed([node for node in some if node.name in half_done]):
        # What a stopped run left with nothing more to do, or what the user has put on hold since. If a change broke
        # it, this stops that change from reaching the next node.
        if node not in due:
            return_to_service(live, node)
    unwell = service.unwell(live, due)
    # A node that is half done or unwell comes first: this may be its cure, and until then the gate stops all others.
    due.sort(key=lambda node: (node.name not in half_done, node.name not in unwell))
    urgent = [node for node in due if node.is_control_plane and node.name in half_done | unwell]
    rest = [node for node in due if node not in urgent]
    gentle = [node for node in rest if not work[node.name].disruptive]
    groups = (urgent, gentle, [node for node in rest if work[node.name].disruptive])
    for batch in counted([batch for group in groups for batch in batches(group, live.limits.batch)]):
        _roll(live, batch, work, unwell)


def _roll_without_kubernetes(live: Live, some: Sequence[Node], due: list[Node], work: dict[str, _Work]) -> None:
    live.settle()
    half_done = live.answering(scheduler.half_done(live, some))
    # If a change broke one of these, that stops it from reaching the next node.
    scheduler.return_to_service(live, [node for node in half_done if node.name not in {each.name for each in due}])
    for batch in counted(batches(sorted(due, key=lambda node: node not in half_done), live.limits.batch)):
        vacate(live, batch, deleting=False, moving=[node for node in batch if work[node.name].moves])
        together(lambda node: _change(live, node, work[node.name]), batch)
        scheduler.return_to_service(live, batch)


def _members(live: Live, nodes: list[Node]) -> list[Node]:
    """Those that can be worked on. The join step looks after the rest, and `healthy` reports the dead.

    Not by `run.creating`: under `pulumi up --replace`, a run that made every machine is carried out once more.
    """
    off = live.powered_off()
    if not live.has_kubernetes:
        together(live.hypervisor.start, [node for node in nodes if node.name in off])
        # Before the join step, since the workers that stay may need a new control plane at once.
        scheduler.admit(live, [node for node in nodes if node.is_control_plane])
        presences = together(live.reach, nodes)
        return [node for node, found in zip(nodes, presences, strict=True) if found is Presence.MEMBER]
    registered, members = live.kube.nodes(), live.etcd_members()
    if len(registered) <= 1 < len(live.plan.nodes) and registered.keys() <= set(live.run.creating):
        return []  # the founder, made minutes ago
    nodes = [n for n in nodes if n.name in registered and (not n.is_control_plane or member_of(n, members))]
    nodes = [node for node in nodes if node.name not in off]

    def presence(node: Node) -> Presence:
        found = live.distribution.probe(node)
        if found is Presence.UNREACHABLE and not live.unready(live.kube.find(f"/api/v1/nodes/{node.name}")):
            raise NotYet(f"it is Ready, but {node.address} does not answer")  # busy, or dead for under a minute
        return found

    presences = together(lambda n: wait(n.name, "the machine", lambda: presence(n), live.limits.timeout), nodes)
    return [node for node, found in zip(nodes, presences, strict=True) if found is Presence.MEMBER]


def _update(live: Live, node: Node, work: _Work) -> None:
    if reasons := work.machine.live + (() if work.cycles else work.system.live):
        say(node.name, f"updating: {', '.join(reasons)}")
        live.hypervisor.update(node)
        if not work.cycles:
            live.distribution.update(node)


def _roll(live: Live, batch: list[Node], work: dict[str, _Work], unwell: set[str]) -> None:
    """One control plane, or workers that all do or all do not need a drain."""

    def update(node: Node) -> None:
        note(live, node)
        _update(live, node, work[node.name])
        if not (work[node.name].disruptive and node.name in unwell):  # its cure may be the part that is to come
            await_well(live, node)
            uncordon(live, node)

    def change(node: Node) -> None:
        return_to_service(live, _change(live, node, work[node.name]))

    # Before the drain, since an update would undo `step_aside`.
    if updating := [node for node in batch if work[node.name].system.live and not work[node.name].cycles]:
        if batch[0].is_control_plane and batch[0].name not in unwell:
            require_healthy_others(live, batch, cni=False)  # its API server may restart
        together(update, updating)
    if work[batch[0].name].disruptive:
        vacate(live, batch, deleting=False, moving=[node for node in batch if work[node.name].moves])
        together(change, batch)


def _migrate(live: Live, node: Node, reasons: Sequence[str]) -> Node:
    if live.has_kubernetes:
        await_detached(live, node)
    say(node.name, f"migrating: {', '.join(reasons)}")
    live.hypervisor.migrate(node)
    live.reach(node)
    return live.placed([node])[0]


def _change(live: Live, node: Node, work: _Work) -> Node:
    """Returns the node with the zone that it is in afterwards."""
    cycle = work.machine.disruptive
    if cycle:
        live.distribution.before_restart(node)  # also before a migration, which may have to stop the machine
    if work.moves:
        node = _migrate(live, node, work.moves)
        cycle = live.hypervisor.pending(node).disruptive
    if cycle:
        live.restart(node, cycle)
    if work.system.disruptive:
        if (work.cycles or work.moves) and live.has_kubernetes and node.is_control_plane:
            live.await_serving(node)
        say(node.name, f"changing: {', '.join(work.system.disruptive)}")
        live.hypervisor.supply(node)
        live.distribution.upgrade(node)
        live.reach(node)
    live.distribution.update(node)  # a disk may have grown only with the restart
    return node
