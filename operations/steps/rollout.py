"""Brings the existing members to the Plan. It asks the nodes what differs, so it also undoes a reverted change."""

from dataclasses import dataclass

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.progress import NotYet, say, together, wait
from kubewright.operations.reports import Pending
from kubewright.operations.steps.drain import drain, is_disrupted, uncordon
from kubewright.operations.steps.gate import require_healthy_others, require_users_gate
from kubewright.operations.steps.join import join_nodes
from kubewright.operations.steps.labels import sync_labels
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.removal import batches, hand_over_leadership


@dataclass(frozen=True)
class _Work:
    machine: Pending
    system: Pending

    @property
    def disruptive(self) -> tuple[str, ...]:
        return self.machine.disruptive + self.system.disruptive


def rollout(live: Live) -> None:
    nodes = [node for node in _members(live) if node.name not in live.limits.hold]
    found = together(lambda node: _Work(live.hypervisor.pending(node), live.distribution.pending(node)), nodes)
    work = dict(zip((node.name for node in nodes), found, strict=True))
    together(lambda node: _update(live, node, work[node.name]), nodes)
    if not live.has_kubernetes:
        for batch in batches([node for node in nodes if work[node.name].disruptive], live.limits.batch):
            require_users_gate(live, batch)
            together(lambda node: _change(live, node, work[node.name]), batch)
        return

    registered = live.kube.nodes()
    together(lambda node: sync_labels(live.kube, node), nodes)
    for node in live.plan.nodes:
        # What a killed run left with nothing more to do, or what the user has put on hold since.
        if is_disrupted(registered.get(node.name)) and not (node.name in work and work[node.name].disruptive):
            _return_to_service(live, node)
    # A node that is half done or unwell comes first: while it is, the gate stops all others.
    due = sorted(
        (node for node in nodes if work[node.name].disruptive),
        key=lambda node: (not is_disrupted(registered[node.name]), not live.unready(registered[node.name])),
    )
    if any(node.is_control_plane for node in due):
        _require_spare_member(live)
    for batch in batches(due, live.limits.batch):
        _disrupt(live, batch, work)


def _members(live: Live) -> list[Node]:
    """Those that can be worked on. The join step looks after the rest, and `healthy` reports the dead."""
    off = live.powered_off()
    nodes = [node for node in live.plan.nodes if node.name not in live.run.creating]
    if not live.has_kubernetes:
        together(live.hypervisor.start, [node for node in nodes if node.name in off])
        together(live.reach, nodes)
        return nodes
    registered, members = live.kube.nodes(), live.etcd_members()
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
    if reasons := work.machine.live + work.system.live:
        say(node.name, f"updating: {', '.join(reasons)}")
        live.hypervisor.update(node)
        live.distribution.update(node)


def _require_spare_member(live: Live) -> None:
    """With two members, etcd stops whenever either does."""

    def pair() -> bool:
        return len([member for member in live.etcd_members() if not member.learner]) == 2

    if not pair() or len(live.plan.control_planes) == 1:  # whoever plans for one has accepted that
        return
    running = live.kube.get("/version")["gitVersion"].removeprefix("v")
    join_nodes(live, [node for node in live.plan.control_planes if node.kubernetes_version == running])
    if pair():
        raise KubewrightError(
            "refusing to restart a control plane while etcd has two members, since it would lose its quorum; "
            f"add a third control plane first, with cluster.kubernetesVersion at {running}"
        )


def _disrupt(live: Live, batch: list[Node], work: dict[str, _Work]) -> None:
    require_healthy_others(live, batch)
    require_users_gate(live, batch)
    drain(live, batch)
    if (first := batch[0]).is_control_plane:
        try:
            require_healthy_others(live, batch)  # the drain may have taken minutes
        except KubewrightError:
            uncordon(live, first)
            raise
        live.distribution.step_aside(first)
        hand_over_leadership(live, first)

    def change(node: Node) -> None:
        _change(live, node, work[node.name])
        _return_to_service(live, node)

    together(change, batch)


def _change(live: Live, node: Node, work: _Work) -> None:
    if work.machine.disruptive:
        live.restart(node, work.machine.disruptive)
    if work.system.disruptive:
        if work.machine.disruptive and live.has_kubernetes and node.is_control_plane:
            live.await_serving(node)
        say(node.name, f"changing: {', '.join(work.system.disruptive)}")
        live.hypervisor.supply(node)
        live.distribution.upgrade(node)
        live.reach(node)
    live.distribution.update(node)  # a disk may have grown only with the restart


def _return_to_service(live: Live, node: Node) -> None:
    if node.is_control_plane:
        live.await_serving(node)
        live.distribution.step_back(node)
    live.settle()
    _await_heartbeat(live, node)
    live.await_ready(node)
    uncordon(live, node)
    say(node.name, "back in service")


def _await_heartbeat(live: Live, node: Node) -> None:
    """A Node stays Ready for most of a minute after its kubelet has died, so see the kubelet act first."""

    def renewed() -> object:
        lease = live.kube.find(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node.name}")
        return lease and lease["spec"].get("renewTime")

    before = wait(node.name, "the Kubernetes API", renewed, live.limits.timeout)

    def beating() -> None:
        if renewed() == before:
            raise NotYet("it has not renewed its lease")

    try:
        wait(node.name, "the kubelet", beating, live.limits.timeout)
    except NodeError as error:
        raise live.explained(node, error) from None
