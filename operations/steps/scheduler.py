"""The steps' other half: membership where there is no Kubernetes, and the distribution keeps its own.

Bare machines take the same way. Each that answers is a member, and none has work to wait for.
"""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import DISRUPTED, Presence
from kubewright.operations.reporting.progress import say, together, wait
from kubewright.operations.steps.blank import make_blank
from kubewright.operations.steps.live import Live


def admit(live: Live, nodes: Sequence[Node]) -> None:
    """Join those of the nodes that are not members. One that is off is left to `healthy`."""
    if not live.plan.distribution_spec.clustered:
        return
    off = live.powered_off()
    nodes = [node for node in nodes if node.name not in off]
    new = [node for node, found in zip(nodes, together(live.reach, nodes), strict=True) if found is not Presence.MEMBER]
    if not new:
        return

    def join(node: Node) -> None:
        say(node.name, "joining")
        live.distribution.join(node, live.plan.control_planes[0])

    together(lambda node: make_blank(live, node, Presence.BLANK), new)
    together(join, [node for node in new if node.is_control_plane])
    together(join, [node for node in new if not node.is_control_plane])
    return_to_service(live, new)


def return_to_service(live: Live, nodes: Sequence[Node]) -> None:
    if not (nodes and live.plan.distribution_spec.clustered):
        return
    live.settle()
    together(live.await_services, nodes)
    together(live.distribution.resume, nodes)
    for node in nodes:
        say(node.name, "in service")


def half_done(live: Live, nodes: Sequence[Node]) -> list[Node]:
    """Those that a stopped run left cordoned."""
    if not live.plan.distribution_spec.clustered:
        return []
    cordons = wait("cluster", "the scheduler", live.distribution.cordons, live.limits.health_timeout, interval=1)
    return [node for node in nodes if cordons.get(node.name) == DISRUPTED]


def out_of_service(live: Live, nodes: Sequence[Node]) -> list[str]:
    """Of the workers, only those that an earlier run left in doubt are asked about their services."""
    if not live.plan.distribution_spec.clustered:
        return []
    asked = [node for node in nodes if node.is_control_plane or node.name in live.run.in_line]
    ailing = {node.name for node, why in zip(asked, together(live.distribution.ailment, asked), strict=True) if why}
    down = ailing | live.powered_off()
    return [node.name for node in nodes if node.name in down]


def require_working(live: Live, targets: Sequence[Node], others: Sequence[Node]) -> None:
    """A change that broke one node must not reach the next. Targets that serve nothing can go: it may be their cure."""
    if all(together(live.distribution.ailment, targets)):
        return
    others = [node for node in others if node.is_control_plane or not targets[0].is_control_plane]
    admit(live, others)
    try:
        together(lambda node: live.await_services(node, live.limits.health_timeout), live.answering(others))
    except KubewrightError as error:
        raise KubewrightError(
            f"{targets[0].name}: refusing to disrupt while another node is unwell. Run `kubewright repair`, rebuild "
            f"that node by raising its `generation`, or mark it `absent`.\n{error}"
        ) from None
