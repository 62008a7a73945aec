"""The last step. Its record says that a Plan was carried out."""

from collections.abc import Iterator

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.https import Json
from kubewright.operations.progress import NotYet, say, together, wait
from kubewright.operations.steps.gate import WAYS_FORWARD
from kubewright.operations.steps.live import Live

_SYSTEM = {("kube-system", "coredns"), ("kube-system", "kube-proxy")}


def healthy(live: Live) -> None:
    nodes, timeout = live.plan.nodes, live.limits.timeout
    off = live.powered_off()
    if down := [node.name for node in nodes if node.name in off]:
        raise KubewrightError(f"{', '.join(down)} is powered off or gone. {WAYS_FORWARD}.")
    if not live.has_kubernetes:
        together(lambda node: _finish_machine(live, node), nodes)
        say("cluster", f"{len(nodes)} machines are up")
        return
    together(live.await_ready, nodes)
    together(live.await_serving, live.plan.control_planes)
    together(lambda node: _require_current(live, node), [node for node in nodes if live.may_lag(node)])
    if vip := live.plan.network.vip:
        wait("cluster", f"the API at {vip}", lambda: live.kube.require_ready(vip), timeout)

    def running() -> None:
        if lagging := [lag for _, lag in workloads(live) if lag]:
            raise NotYet("; ".join(lagging[:5]))

    if live.plan.network.cni != "none":  # otherwise nothing can run before the user has installed one
        wait("cluster", "the add-ons", running, timeout)
    say("cluster", f"healthy, with {len(nodes)} nodes")


def _require_current(live: Live, node: Node) -> None:
    """The rollout passes over a node that is down, and it may have come back since."""
    machine, system = live.hypervisor.pending(node), live.distribution.pending(node)
    if left := machine.live + machine.disruptive + system.disruptive:
        raise KubewrightError(f"{node.name}: still differs from the Plan ({', '.join(left)}); run `pulumi up` again")


def _finish_machine(live: Live, node: Node) -> None:
    live.reach(node)
    if node.name not in live.limits.hold:
        live.distribution.update(node)


def workloads(live: Live) -> Iterator[tuple[str, str]]:
    """For each workload of the cluster itself or of an add-on: whose it is, and how it lags, if it does."""
    releases = {(chart.namespace, name) for name, chart in live.plan.addons.releases().items()}
    for kind in ("daemonsets", "deployments", "statefulsets"):
        for workload in live.kube.items(f"/apis/apps/v1/{kind}"):
            metadata = workload["metadata"]
            notes = metadata.get("annotations", {})
            release = (notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name"))
            if release in releases or (metadata["namespace"], metadata["name"]) in _SYSTEM:
                lag = _lag(kind, workload)
                owner = release[1] if release in releases else metadata["name"]
                yield owner, lag and f"{kind[:-1]} {metadata['namespace']}/{metadata['name']} {lag}"


def _lag(kind: str, workload: Json) -> str:
    spec, status = workload["spec"], workload.get("status", {})
    if status.get("observedGeneration", 0) < workload["metadata"].get("generation", 0):
        return "has not been seen by its controller"
    if kind == "daemonsets":
        wanted, available = status.get("desiredNumberScheduled", 0), status.get("numberAvailable", 0)
        updated = status.get("updatedNumberScheduled", 0)
    else:
        wanted, available = spec.get("replicas", 1), status.get("availableReplicas", 0)
        updated = status.get("updatedReplicas", 0)
    if available < wanted:
        return f"has {available} of {wanted} pods available"
    strategy = spec.get("updateStrategy", {})
    by_hand = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
    return f"has {updated} of {wanted} pods updated" if updated < wanted and not by_hand else ""
