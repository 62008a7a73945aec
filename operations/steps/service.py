"""A node's way back into service: it is seen to work, and only then uncordoned."""

from collections.abc import Sequence

from kubewright.model.plan import Node
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps.drain import uncordon
from kubewright.operations.steps.labels import sync_labels
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.workloads import cni_faults, has_agents


def unwell(live: Live, nodes: Sequence[Node]) -> set[str]:
    """Those of the members that are not Ready, or whose services or pod network are down."""
    if not nodes:
        return set()
    registered, names = live.kube.nodes(), [node.name for node in nodes]
    reasons = together(lambda node: live.unready(registered.get(node.name)) or live.distribution.ailment(node), nodes)
    return {name for name, reason in zip(names, reasons, strict=True) if reason} | cni_faults(live, names).keys()


def await_working(live: Live, node: Node) -> None:
    """Of a machine that has just been made or has joined, so that nothing said of it is from before."""
    if not live.has_kubernetes:
        live.reach(node)
        live.distribution.update(node)
        live.await_services(node)
        return
    live.await_services(node)
    live.await_ready(node)
    if has_agents(live):
        _await_cni(live, node)


def return_to_service(live: Live, node: Node) -> None:
    if node.is_control_plane:
        live.await_serving(node)
        live.distribution.step_back(node)
    live.settle()
    if node.name not in live.limits.hold:
        sync_labels(live, live.placed([node])[0])
    await_well(live, node)
    uncordon(live, node)
    say(node.name, "back in service")


def await_well(live: Live, node: Node) -> None:
    live.await_services(node)
    if node.is_control_plane:
        live.await_serving(node)
    _await_heartbeat(live, node)
    live.await_ready(node)
    if has_agents(live):
        _await_heartbeat(live, node)  # a kubelet renews its lease before it corrects what it last said of its pods
        _await_cni(live, node)


def _await_cni(live: Live, node: Node) -> None:
    def up() -> None:
        if fault := cni_faults(live, [node.name]).get(node.name):
            raise NotYet(fault)

    live.await_on(node, "its pod network", up)


def _await_heartbeat(live: Live, node: Node) -> None:
    """A Node stays Ready for most of a minute after its kubelet has died, so see the kubelet act first."""

    def renewed() -> object:
        lease = live.kube.find(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node.name}")
        return lease and lease["spec"].get("renewTime")

    before = wait(node.name, "the Kubernetes API", renewed, live.limits.timeout)

    def beating() -> None:
        if renewed() == before:
            raise NotYet("it has not renewed its lease")

    live.await_on(node, "the kubelet", beating)
