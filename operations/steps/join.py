"""Makes a member of every machine that is not one."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps import scheduler
from kubewright.operations.steps.blank import make_blank
from kubewright.operations.steps.labels import sync_labels
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.membership import forget

_REGISTRATION = 30  # seconds that a running kubelet gets before it is made to register again


def _healthy_control_plane(live: Live) -> Node:
    def chosen() -> Node:
        members = live.etcd.members()
        for node in live.control_planes:
            if (member := member_of(node, members)) and not member.learner and not live.etcd.ailments([member]):
                try:
                    live.kube.require_ready(node.address)
                except NotYet:
                    continue
                return node
        raise NotYet("none is healthy")

    return wait("cluster", "a control plane to join through", chosen, live.limits.health_timeout, interval=1)


def _await_registered(live: Live, node: Node, timeout: float | None = None) -> None:
    def registered() -> None:
        if not live.kube.find(f"/api/v1/nodes/{node.name}"):
            raise NotYet("there is no such Node")

    live.await_on(node, "its registration", registered, timeout)


def _needs_joining(live: Live, node: Node, registered: bool, off: bool) -> bool:
    """Also gets the node ready for it."""
    is_new = node.name in live.run.creating
    if registered and not is_new and (off or live.distribution.probe(node) is Presence.UNREACHABLE):
        return False  # a member that is down is not ours to wipe; `healthy` reports it
    if off:
        raise NodeError(node.name, "join", "it is powered off or gone; run `pulumi up --refresh`")
    presence = live.reach(node)
    if presence is Presence.MEMBER and (not node.is_control_plane or member_of(node, live.etcd_members())):
        if not registered:
            try:
                _await_registered(live, node, _REGISTRATION)
            except NodeError:
                live.distribution.register(node)
                _await_registered(live, node)
        return False
    forget(live, node)
    make_blank(live, node, presence)
    return True


def _join(live: Live, node: Node, via: Node) -> None:
    say(node.name, "joining")
    live.distribution.join(node, via)
    if node.is_control_plane:
        live.await_serving(node)
    _await_registered(live, node)
    say(node.name, "joined")


def join_nodes(live: Live, nodes: Sequence[Node]) -> None:
    if not live.has_kubernetes:
        scheduler.admit(live, nodes)
        return
    nodes, registered, off = live.placed(nodes), live.kube.nodes(), live.powered_off()
    via = _healthy_control_plane(live)

    def worker(node: Node) -> None:
        if _needs_joining(live, node, node.name in registered, node.name in off):
            _join(live, node, via)

    def control_planes(some: list[Node]) -> None:
        needs = together(lambda node: _needs_joining(live, node, node.name in registered, node.name in off), some)
        # One at a time: etcd takes a single learner.
        for node in (node for node, needed in zip(some, needs, strict=True) if needed):
            voters = [member for member in live.etcd_members() if not member.learner]
            if ailing := live.etcd.ailments(voters):
                raise KubewrightError(
                    f"{node.name}: refusing to grow etcd while {', '.join(map(str, ailing))} is unhealthy; "
                    "repair that node, rebuild it, or mark it `absent`"
                )
            _join(live, node, via)

    groups = [[node for node in nodes if node.is_control_plane], *([n] for n in nodes if not n.is_control_plane)]
    together(lambda g: control_planes(g) if g[0].is_control_plane else worker(g[0]), [g for g in groups if g])
    together(lambda node: sync_labels(live, node), [n for n in nodes if n.name not in live.limits.hold])
    live.settle()


def join(live: Live) -> None:
    join_nodes(live, live.plan.nodes)
