"""What Kubernetes and etcd know of a node, and how they forget it."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.history import TURN
from kubewright.model.plan import Node
from kubewright.operations.clients.https import Refused
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps import scheduler
from kubewright.operations.steps.live import Live, member_of


def hand_over_leadership(live: Live, node: Node) -> None:
    """Spares etcd an election. It would hold one by itself, so a failure here is only told."""
    members = live.etcd_members()
    member = member_of(node, members)
    leaving = [member_of(other, members) for other in live.run.departing]
    others = sorted((m for m in members if m != member and not m.learner), key=lambda m: m in leaving)
    try:
        if member and others and live.etcd.leader(others[0]) == member.id:
            live.etcd.move_leader(member, others[0])
            say(node.name, "etcd's leadership moved away")
    except (NotYet, Refused) as reason:
        say(node.name, f"etcd's leadership stays ({reason})")


def is_one_of_two(live: Live, node: Node) -> bool:
    """Whether etcd would be down to one voter without the node. Whoever plans for one has accepted that."""
    if not node.is_control_plane or len(live.run.plan.control_planes) == 1:
        return False
    voters = [member for member in live.etcd_members() if not member.learner]
    return len(voters) == 2 and member_of(node, voters) is not None


def leave_etcd(live: Live, node: Node) -> None:
    """Remove the node's member, if it has one, provided that a majority of the rest is healthy.

    Every removal passes here. Only an unfinished join may be taken back to one member, since it is repeated at once.
    """
    if node in (*live.run.rebuilding, *live.run.departing) and is_one_of_two(live, node):
        raise KubewrightError(f"{node.name}: refusing to remove it while etcd has two members; add a control plane")

    def removed() -> None:
        members = live.etcd.members()
        if not (member := member_of(node, members)):
            return
        rest = [other for other in members if other != member and not other.learner]
        if not rest:
            raise KubewrightError(f"{node.name}: refusing to remove etcd's last member; add control planes first")
        ailing = live.etcd.ailments(rest)
        if len(ailing) * 2 >= len(rest):
            raise NotYet(f"without it etcd would have no quorum: {', '.join(map(str, ailing))} is unhealthy")
        # etcd itself refuses, as "unhealthy cluster", for some seconds after any member has reconnected.
        live.etcd.remove(member, via=next(other for other in rest if other not in ailing))
        say(node.name, "removed from etcd")

    wait(node.name, "its removal from etcd", removed, live.limits.health_timeout, interval=1)


def forget(live: Live, node: Node) -> None:
    """Clear what the cluster remembers of a node that is dead or was never whole. There is nothing to drain."""
    if node.is_control_plane:
        leave_etcd(live, node)
    delete_node(live, node)


def delete_node(live: Live, node: Node) -> None:
    if live.kube.find(f"/api/v1/nodes/{node.name}"):
        live.kube.delete(f"/api/v1/nodes/{node.name}")
        say(node.name, "Node deleted")


def working_and_dead(live: Live, nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Those whose removal disrupts something, even if we cannot reach them, and those that are only remembered."""
    registered, members, off = live.kube.nodes(), live.etcd_members(), live.powered_off()

    def works(node: Node) -> bool:
        if node.name in off or node.name not in registered:
            return False
        return not live.unready(registered[node.name]) or live.distribution.probe(node) is Presence.MEMBER

    working = [node for node, state in zip(nodes, together(works, nodes), strict=True) if state]
    dead = [n for n in nodes if n not in working and (n.name in registered or member_of(n, members))]
    # A dead node's etcd member may still run, and its vote may be needed to remove one that does not.
    ailing = live.etcd.ailments([member for node in dead if (member := member_of(node, members))])
    return working, sorted(dead, key=lambda node: member_of(node, members) not in ailing)


def out_of_service(live: Live, nodes: Sequence[Node]) -> list[str]:
    """Only those that an earlier run left in doubt are asked about their services."""
    registered, off = live.kube.nodes(), live.powered_off()

    def is_out(node: Node) -> bool:
        if node.name in off or live.unready(registered.get(node.name)):
            return True
        return node.name in live.run.in_line and bool(live.distribution.ailment(node))

    return [node.name for node in nodes if is_out(node)]


def next_turn(live: Live, place: int, coming: Sequence[str]) -> str:
    """What a step tells the next run, should this one stop: who is out of service, and whose turn it is.

    Pulumi's order is fixed before any step runs, so only the next run can begin its waves with them.
    """
    down = (out_of_service if live.has_kubernetes else scheduler.out_of_service)(live, live.plan.nodes)
    names = " ".join(dict.fromkeys([*down, *coming]))
    return names and TURN.format(live.run.serial, place, names)
