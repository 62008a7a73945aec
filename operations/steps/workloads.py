"""Whether the pods of the cluster itself and of its add-ons run."""

from collections.abc import Iterator

from kubewright.operations.clients.https import Json
from kubewright.operations.reporting.progress import NotYet
from kubewright.operations.steps.live import Live

_SYSTEM = {("kube-system", "coredns"), ("kube-system", "kube-proxy")}
_FLANNEL = ("kube-system", "kube-flannel")  # Talos's own


def _release(workload: Json) -> tuple[str, str]:
    notes = workload["metadata"].get("annotations", {})
    return notes.get("meta.helm.sh/release-namespace", ""), notes.get("meta.helm.sh/release-name", "")


def workloads(live: Live) -> Iterator[tuple[str, str]]:
    """For each workload of the cluster itself or of an add-on: whose it is, and how it lags, if it does."""
    releases = {(chart.namespace, name) for name, chart in live.plan.addons.releases().items()}
    system = _SYSTEM | ({_FLANNEL} if live.plan.network.cni == "flannel" else set())
    for kind in ("daemonsets", "deployments", "statefulsets"):
        for workload in live.kube.items(f"/apis/apps/v1/{kind}"):
            metadata, release = workload["metadata"], _release(workload)
            if release in releases or (metadata["namespace"], metadata["name"]) in system:
                lag = _lag(kind, workload)
                owner = release[1] if release in releases else metadata["name"]
                yield owner, lag and f"{kind[:-1]} {metadata['namespace']}/{metadata['name']} {lag}"


def _counts(kind: str, workload: Json) -> tuple[int, int, int]:
    """Pods wanted, available and updated."""
    status = workload.get("status", {})
    if kind == "daemonsets":
        wanted = status.get("desiredNumberScheduled", 0)
        return wanted, status.get("numberAvailable", 0), status.get("updatedNumberScheduled", 0)
    return workload["spec"].get("replicas", 1), status.get("availableReplicas", 0), status.get("updatedReplicas", 0)


def _lag(kind: str, workload: Json) -> str:
    wanted, available, _ = _counts(kind, workload)
    return f"has {available} of {wanted} pods available" if available < wanted else _rolling(kind, workload)


def _rolling(kind: str, workload: Json) -> str:
    status, strategy = workload.get("status", {}), workload["spec"].get("updateStrategy", {})
    if status.get("observedGeneration", 0) < workload["metadata"].get("generation", 0):
        return "has not been seen by its controller"
    wanted, _, updated = _counts(kind, workload)
    by_hand = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
    if updated < wanted and not by_hand:
        return f"has {updated} of {wanted} pods updated"
    # A Deployment adds the new pod first. If that never starts, the old one counts as available and it as updated.
    if kind == "deployments" and status.get("replicas", 0) > updated:
        return "still runs pods of its previous version"
    return ""


def has_agents(live: Live) -> bool:
    """Whether the pod network is one whose pods the steps know."""
    return live.plan.network.cni in ("cilium", "flannel")


def _agents(live: Live) -> list[Json]:
    """The CNI's DaemonSets. Also by name, since whoever took over an `installOnly` release may drop Helm's notes."""
    if live.plan.network.cni == "flannel":
        found = live.kube.find("/apis/apps/v1/namespaces/{}/daemonsets/{}".format(*_FLANNEL))
        return [found] if found else []
    if not (cilium := live.plan.addons.cilium):
        return []
    return [
        each
        for each in live.kube.items(f"/apis/apps/v1/namespaces/{cilium.namespace}/daemonsets")
        if _release(each)[1] == "cilium" or each["metadata"]["name"] == "cilium"
    ]


def require_cni_rolled(live: Live) -> None:
    for agent in _agents(live):
        if lag := _rolling("daemonsets", agent):
            raise NotYet(f"daemonset {agent['metadata']['name']} {lag}")


def cni_faults(live: Live, names: list[str]) -> dict[str, str]:
    """Those of the nodes whose pod network is down, each with the reason.

    Ready does not tell: an agent that dies leaves its CNI file behind, and the kubelet looks no further.
    """
    agents, cilium = _agents(live), live.plan.addons.cilium
    if cilium and not cilium.install_only and not agents:
        return dict.fromkeys(names, f"Cilium has no DaemonSet in {cilium.namespace}")
    if live.plan.network.cni == "flannel" and not agents:
        return dict.fromkeys(names, f"Flannel has no DaemonSet in {_FLANNEL[0]}")
    faults = {}
    for agent in agents:
        metadata, status = agent["metadata"], agent.get("status", {})
        selector = ",".join(f"{key}={value}" for key, value in agent["spec"]["selector"].get("matchLabels", {}).items())
        pods = live.kube.items(f"/api/v1/namespaces/{metadata['namespace']}/pods?labelSelector={selector}")
        # A DaemonSet need not want every node, and does not say which it wants.
        unplaced = status.get("desiredNumberScheduled", 0) - status.get("currentNumberScheduled", 0)
        complete = "observedGeneration" in status and unplaced <= 0
        for name in names:
            here = [pod for pod in pods if pod["spec"].get("nodeName") == name]
            if not here and not complete:
                faults[name] = f"it has no pod of {metadata['name']}"
            elif here and not any(map(_is_ready, here)):
                faults[name] = f"pod {metadata['namespace']}/{here[0]['metadata']['name']} is not ready"
    return faults


def _is_ready(pod: Json) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]
