"""Labels and taints, set through the API: a kubelet may not change its own once it has registered."""

import json

from kubewright.model.labels import CONTROL_PLANE, ZONE
from kubewright.model.plan import Node
from kubewright.operations.clients.https import Json, Refused
from kubewright.operations.reporting.progress import say
from kubewright.operations.steps.live import Live

_OURS = "kubewright.io/managed"  # what the Plan put there, so that a removal leaves everyone else's alone
_CONTROL_PLANE_TAINT = [CONTROL_PLANE, "NoSchedule"]  # distributions add it by themselves


def label_patch(node: Node, found: Json) -> Json | None:
    """The merge patch that brings a Node to the Plan, or None if it is there."""
    labels, annotations = found["metadata"].get("labels", {}), found["metadata"].get("annotations", {})
    before = json.loads(annotations.get(_OURS, '{"labels": [], "taints": []}'))
    now: Json = {"labels": sorted(node.labels), "taints": sorted([taint.key, taint.effect] for taint in node.taints)}
    new_labels: dict[str, str | None] = {key: None for key in before["labels"] if key in labels}
    new_labels |= node.labels
    taints = found["spec"].get("taints", [])
    ours = [*before["taints"], *now["taints"], *([_CONTROL_PLANE_TAINT] if node.is_control_plane else [])]
    new_taints = [taint for taint in taints if [taint["key"], taint["effect"]] not in ours]
    new_taints += [taint.model_dump(exclude_defaults=True) for taint in node.taints]

    def spelled(some: list[Json]) -> set[tuple[str, str, str]]:
        return {(taint["key"], taint.get("value", ""), taint["effect"]) for taint in some}

    same_labels = all(labels.get(key) == value for key, value in new_labels.items())
    if same_labels and spelled(taints) == spelled(new_taints) and before == now:
        return None
    metadata = {"labels": new_labels, "annotations": {_OURS: json.dumps(now)}}
    # The list of taints is replaced whole, so the patch must fail if a controller got there first.
    return {
        "metadata": metadata | {"resourceVersion": found["metadata"]["resourceVersion"]},
        "spec": {"taints": new_taints},
    }


def sync_labels(live: Live, node: Node) -> None:
    """`node` is from `Live.placed`."""
    kube, path = live.kube, f"/api/v1/nodes/{node.name}"
    while (found := kube.find(path)) and (patch := label_patch(node, found)):
        try:
            kube.patch(path, patch)
        except Refused as refusal:
            if refusal.status != 409:
                raise
        else:
            say(node.name, "labels and taints set")
            if found["metadata"].get("labels", {}).get(ZONE) not in (None, node.labels.get(ZONE)):
                _restart_csi(live, node)
            return


def _restart_csi(live: Live, node: Node) -> None:
    """The driver's pod on a node reads the zone when it registers."""
    if not (csi := live.plan.addons.csi):
        return
    pods = f"/api/v1/namespaces/{csi.namespace}/pods"
    selector = "labelSelector=app.kubernetes.io/instance=proxmox-csi,app.kubernetes.io/component=node"
    for pod in live.kube.items(f"{pods}?{selector}&fieldSelector=spec.nodeName={node.name}"):
        live.kube.delete(f"{pods}/{pod['metadata']['name']}")
