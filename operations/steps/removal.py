"""Taking a node out of Kubernetes and etcd, so that its machine can go."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.https import Json, Refused
from kubewright.operations.progress import NotYet, say, together, wait
from kubewright.operations.steps.drain import await_detached, drain
from kubewright.operations.steps.gate import require_healthy_others, require_users_gate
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
            say(node.name, f"etcd's leadership moved to {others[0]}")
    except (NotYet, Refused) as reason:
        say(node.name, f"etcd's leadership stays ({reason})")


def leave_etcd(live: Live, node: Node) -> None:
    """Remove the node's member, if it has one, provided that a majority of the rest is healthy."""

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
    if live.kube.find(f"/api/v1/nodes/{node.name}"):
        live.kube.delete(f"/api/v1/nodes/{node.name}")
        say(node.name, "Node deleted")


def is_working(live: Live, node: Node, found: Json | None, off: set[str]) -> bool:
    """Whether taking the node out disrupts anything. One that only we cannot reach still does."""
    if node.name in off or not found:
        return False
    return not live.unready(found) or live.distribution.probe(node) is Presence.MEMBER


def take_out(live: Live, nodes: Sequence[Node]) -> None:
    """Remove working nodes: one control plane, or one batch of workers."""
    require_healthy_others(live, nodes)
    require_users_gate(live, nodes)
    drain(live, nodes)
    if nodes[0].is_control_plane:
        require_healthy_others(live, nodes)  # the drain may have taken minutes
    together(lambda node: _finish(live, node), nodes)


def _finish(live: Live, node: Node) -> None:
    await_detached(live, node)
    reachable = live.distribution.probe(node) is not Presence.UNREACHABLE
    if node.is_control_plane:
        if reachable:
            live.distribution.step_aside(node)
        hand_over_leadership(live, node)
        leave_etcd(live, node)
    if reachable:
        live.distribution.reset(node)
    forget(live, node)


def local_volumes(live: Live, node: Node) -> list[str]:
    """The claims whose data lies on this node alone."""

    def pinned(volume: Json) -> bool:
        terms = volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
        rules = [[*term.get("matchExpressions", []), *term.get("matchFields", [])] for term in terms]
        # Drivers name the node under keys of their own, so any key counts.
        return bool(rules) and all(
            any(rule["operator"] == "In" and rule.get("values") == [node.name] for rule in term) for term in rules
        )

    volumes = live.kube.items("/api/v1/persistentvolumes")
    claims = [volume["spec"]["claimRef"] for volume in volumes if pinned(volume) and "claimRef" in volume["spec"]]
    return [f"{claim['namespace']}/{claim['name']}" for claim in claims]


def batches(nodes: Sequence[Node], size: int) -> list[list[Node]]:
    """Control planes one at a time, then workers by `size`."""
    workers = [node for node in nodes if not node.is_control_plane]
    singly = [[node] for node in nodes if node.is_control_plane]
    return singly + [workers[start : start + size] for start in range(0, len(workers), size)]
