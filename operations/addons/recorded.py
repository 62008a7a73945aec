"""A release's objects as Helm recorded them, and how the cluster differs."""

import base64
import gzip
import json
from collections.abc import Iterator

import yaml

from kubewright.operations.clients.https import Json
from kubewright.operations.clients.kube import Kube

_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


def recorded(kube: Kube, release: str, namespace: str) -> list[Json] | None:
    """None where Helm has no record. Empty unless the last install or upgrade went through."""
    records = kube.items(f"/api/v1/namespaces/{namespace}/secrets?labelSelector=owner=helm,name={release}")
    if not records:
        return None
    last = max(records, key=lambda each: int(each["metadata"]["labels"]["version"]))
    if last["metadata"]["labels"]["status"] != "deployed":
        return []
    # Helm encodes it once, and the Secret again.
    manifest = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(last["data"]["release"]))))["manifest"]
    return [each for each in yaml.load_all(manifest, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


def _collection(kube: Kube, wanted: Json, namespace: str) -> str:
    group = f"/api{'s' * ('/' in wanted['apiVersion'])}/{wanted['apiVersion']}"
    kinds = kube.get(group)["resources"]
    kind = next(each for each in kinds if each["kind"] == wanted["kind"] and "/" not in each["name"])
    within = f"/namespaces/{wanted['metadata'].get('namespace') or namespace}" if kind["namespaced"] else ""
    return f"{group}{within}/{kind['name']}"


def lacking(kube: Kube, objects: list[Json], namespace: str) -> Iterator[str]:
    """The workloads that someone has deleted or scaled to nothing, which no count of pods shows."""
    for wanted in (each for each in objects if each["kind"] in _WORKLOADS):
        name = wanted["metadata"]["name"]
        subject = f"{wanted['kind'].lower()} {wanted['metadata'].get('namespace') or namespace}/{name}"
        if not (found := kube.find(f"{_collection(kube, wanted, namespace)}/{name}")):
            yield f"{subject} is gone"
        elif found["spec"].get("replicas") == 0 and wanted["spec"].get("replicas"):
            yield f"{subject} is scaled to 0"


def reapply(kube: Kube, release: str, namespace: str) -> None:
    """What `helm upgrade` would put back. Pulumi upgrades only for a new input, and a replacement would uninstall."""
    # Helm adds these as it applies an object, and refuses to upgrade one that lacks them.
    labels = {"app.kubernetes.io/managed-by": "Helm"}
    notes = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace}
    for wanted in recorded(kube, release, namespace) or ():
        metadata, path = wanted["metadata"], _collection(kube, wanted, namespace)
        metadata["labels"] = (metadata.get("labels") or {}) | labels
        metadata["annotations"] = (metadata.get("annotations") or {}) | notes
        if kube.find(f"{path}/{metadata['name']}"):
            kube.patch(f"{path}/{metadata['name']}", _without_nulls(wanted))
        else:
            kube.post(path, wanted)


def _without_nulls(value: Json) -> Json:
    """In a chart's output an empty key means nothing, and in a merge patch it would delete."""
    return {key: _without_nulls(it) if isinstance(it, dict) else it for key, it in value.items() if it is not None}
