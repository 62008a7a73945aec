"""The one way by which a working node leaves service, to restart or for good."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.waves import batches as batches
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import counted, together
from kubewright.operations.steps.drain import await_detached, drain, uncordon
from kubewright.operations.steps.gate import await_cni_rolled, require_healthy_others, require_users_gate
from kubewright.operations.steps.join import join_nodes
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.membership import forget, hand_over_leadership, is_one_of_two, leave_etcd
from kubewright.operations.steps.volumes import require_movable


def require_spare_member(live: Live, node: Node) -> None:
    """With two members, etcd stops whenever either does. So a third that the Plan has joins first."""
    if not is_one_of_two(live, node):
        return
    off = live.powered_off()
    join_nodes(live, [other for other in live.plan.control_planes if other.name not in (node.name, *off)])
    if is_one_of_two(live, node):
        raise KubewrightError(
            f"{node.name}: refusing to restart or remove it while etcd has two members, since that would leave one; "
            "add a third control plane first"
        )


def vacate(live: Live, nodes: Sequence[Node], deleting: bool, moving: Sequence[Node] = ()) -> None:
    """Gate and drain one control plane, or one batch of workers. A refusal leaves them in service."""
    first = nodes[0]
    if live.has_kubernetes:
        require_spare_member(live, first)
        await_cni_rolled(live, nodes)
        require_healthy_others(live, nodes)
    require_users_gate(live, nodes)
    together(lambda node: live.hypervisor.require_free(node, deleting), nodes)
    together(lambda node: require_movable(live, node), moving)
    if not live.has_kubernetes:
        live.distribution.drain(nodes)
        return
    drain(live, nodes)
    if first.is_control_plane:
        try:
            require_healthy_others(live, nodes)  # the drain may have taken minutes
        except KubewrightError:
            uncordon(live, first)
            raise
        if live.distribution.probe(first) is not Presence.UNREACHABLE:
            live.distribution.step_aside(first)
        hand_over_leadership(live, first)


def dismiss(live: Live, nodes: Sequence[Node]) -> None:
    """`remove`, where there is no Kubernetes: one control plane, or workers. The scheduler still lists them."""
    off = live.powered_off()
    if working := [node for node in nodes if node.name not in off]:
        vacate(live, working, deleting=True)
        together(live.distribution.reset, live.answering(working))


def remove(live: Live, working: Sequence[Node], dead: Sequence[Node]) -> None:
    """Take nodes out of Kubernetes and etcd, so that their machines can go."""

    def finish(node: Node) -> None:
        await_detached(live, node)
        reachable = live.distribution.probe(node) is not Presence.UNREACHABLE
        if node.is_control_plane:
            leave_etcd(live, node)
        if reachable:
            live.distribution.reset(node)
        forget(live, node)

    for node in dead:
        require_spare_member(live, node)
        forget(live, node)
    for batch in counted(batches(working, live.limits.batch)):
        vacate(live, batch, deleting=True)
        together(finish, batch)
