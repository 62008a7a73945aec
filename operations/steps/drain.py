"""Cordons and drains. The cordon carries a note, so that the run after a killed one knows to finish the job."""

import time
from collections.abc import Sequence

from kubewright.model.errors import NodeError
from kubewright.model.plan import Node
from kubewright.operations.clients.https import Json, Refused
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps.live import Live

_NOTE = "kubewright.io/disrupted"  # its value is what to go back to, since the user may have cordoned the node too
_DETACH_TIMEOUT = 60


def is_disrupted(found: Json | None) -> bool:
    return found is not None and _NOTE in found["metadata"].get("annotations", {})


def note(live: Live, node: Node, **spec: bool) -> None:
    """Say on the Node that it is being changed. `uncordon` takes that back."""
    path = f"/api/v1/nodes/{node.name}"
    if not (found := live.kube.find(path)):
        return
    if not is_disrupted(found):
        before = "cordoned" if found["spec"].get("unschedulable") else "schedulable"
        live.kube.patch(path, {"metadata": {"annotations": {_NOTE: before}}, "spec": spec})
    elif not spec.items() <= found["spec"].items():
        live.kube.patch(path, {"spec": spec})


def cordon(live: Live, node: Node) -> None:
    note(live, node, unschedulable=True)


def uncordon(live: Live, node: Node) -> None:
    path = f"/api/v1/nodes/{node.name}"
    found = live.kube.find(path)
    if found and is_disrupted(found):
        stays = found["metadata"]["annotations"][_NOTE] == "cordoned"
        live.kube.patch(path, {"metadata": {"annotations": {_NOTE: None}}, "spec": {"unschedulable": stays or None}})


def _must_leave(pod: Json) -> bool:
    metadata = pod["metadata"]
    return not (
        "kubernetes.io/config.mirror" in metadata.get("annotations", {})
        or any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences", []))
        or pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    )


def _evict(live: Live, pod: Json) -> tuple[bool, str]:
    """Returns whether the pod is on its way out, and why it is still there."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    if "deletionTimestamp" not in pod["metadata"]:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
        try:
            live.kube.post(f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
        except Refused as refusal:
            if refusal.status not in (404, 409):
                causes = [cause["message"] for cause in refusal.body.get("details", {}).get("causes", [])]
                why = " ".join(causes) or refusal.body.get("message")
                return False, f"pod {namespace}/{name} may not be evicted: {why}"
    return True, f"pod {namespace}/{name} is stopping"


def _drain(live: Live, node: Node) -> None:
    def empty() -> None:
        pods = list(filter(_must_leave, live.kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName={node.name}")))
        if pods and live.unready(live.kube.find(f"/api/v1/nodes/{node.name}")):
            # Without a working kubelet, an evicted pod is never seen to stop.
            pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        if left := [reason for _, reason in sorted(_evict(live, pod) for pod in pods)]:
            raise NotYet("; ".join(left[:3]) + (f"; and {len(left) - 3} more" if len(left) > 3 else ""))

    say(node.name, "draining")
    wait(node.name, "the drain", empty, live.limits.drain_timeout)


def drain(live: Live, nodes: Sequence[Node]) -> None:
    """Evict within the disruption budgets. A drain that runs out of time leaves every one of the nodes usable."""
    for node in nodes:
        cordon(live, node)
    try:
        together(lambda node: _drain(live, node), nodes)
    except Exception:
        for node in nodes:
            uncordon(live, node)
        say(nodes[0].name, "uncordoned; relax the budget, add room for its pods, or raise rollout.drainTimeout")
        raise


def await_detached(live: Live, node: Node) -> None:
    """Give the CSI driver time to take its disks off a drained machine before that is deleted."""

    def detached() -> None:
        attachments = live.kube.items("/apis/storage.k8s.io/v1/volumeattachments")
        if any(attachment["spec"]["nodeName"] == node.name for attachment in attachments):
            raise NotYet("volumes are still attached")

    started = time.monotonic()
    try:
        wait(node.name, "volumes to detach", detached, _DETACH_TIMEOUT, interval=1)
    except NodeError:
        # A DaemonSet's volume never detaches. It belongs to the driver, and outlives the machine.
        say(node.name, f"volumes are still attached after {time.monotonic() - started:.0f} s; going on")
