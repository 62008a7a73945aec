"""The volumes that tie a node down."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.labels import ZONE
from kubewright.model.plan import Node
from kubewright.operations.clients.https import Json
from kubewright.operations.steps.live import Live


def _claimed(live: Live) -> list[Json]:
    return [volume for volume in live.kube.items("/api/v1/persistentvolumes") if "claimRef" in volume["spec"]]


def _claim(volume: Json) -> str:
    return "{namespace}/{name}".format_map(volume["spec"]["claimRef"])


def _choices(volume: Json) -> list[list[Json]]:
    """A node may have the volume if it meets every `In` rule of one of these."""
    terms = volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    rules = [[*term.get("matchExpressions", []), *term.get("matchFields", [])] for term in terms]
    return [[rule for rule in term if rule["operator"] == "In"] for term in rules]


def require_consent(live: Live, leaving: Sequence[Node]) -> None:
    """For the claims whose data lies on one of these nodes alone."""

    def only_on(volume: Json, node: Node) -> bool:
        # Drivers name the node under keys of their own, so any key counts.
        terms = _choices(volume)
        return bool(terms) and all(any(rule.get("values") == [node.name] for rule in term) for term in terms)

    asked = [node for node in leaving if node.name not in live.limits.allow_data_loss]
    volumes = _claimed(live) if asked else []
    problems = [
        f"{node.name}: holds the only copy of {', '.join(claims)}; "
        f"move the data, or add {node.name} to rollout.allowDataLoss"
        for node in asked
        if (claims := [_claim(volume) for volume in volumes if only_on(volume, node)])
    ]
    if problems:
        raise KubewrightError("\n".join(problems))


def require_movable(live: Live, node: Node) -> None:
    """Of a machine that is to migrate. A volume on its host's own storage would stay behind, and strand its pod."""

    def stays(volume: Json) -> bool:
        terms = _choices(volume)
        return bool(terms) and all(any(r["key"] == ZONE and node.host not in r["values"] for r in t) for t in terms)

    if live.has_kubernetes:
        attachments = [each["spec"] for each in live.kube.items("/apis/storage.k8s.io/v1/volumeattachments")]
        attached = {each["source"].get("persistentVolumeName") for each in attachments if each["nodeName"] == node.name}
        if claims := [_claim(each) for each in _claimed(live) if each["metadata"]["name"] in attached and stays(each)]:
            raise KubewrightError(
                f"{node.name}: cannot move to {node.host}, which lacks the storage of {', '.join(claims)}; "
                "move that data to shared storage, or stop the pods that use it and leave it behind, "
                f"or keep the node where it is with rollout.hold"
            )
    live.hypervisor.require_movable(node)
