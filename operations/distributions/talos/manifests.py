"""CoreDNS, kube-proxy and (where a patch asks for it) Flannel, which Talos creates once and never updates."""

from collections.abc import Sequence
from typing import Any

from kubewright.operations.clients.https import Json
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.reporting.progress import say

_MANIFESTS = ("05-flannel", "10-kube-proxy", "11-core-dns")


def bring_in_step(control_planes: Sequence[Api], kube: Kube) -> None:
    """Follow the control planes once all of them agree, so that kube-proxy is never newer than an API server.

    A manifest is applied only when it names other images than those that run, which leaves users' edits alone
    between upgrades.
    """
    rendered = [api.get("manifests") for api in control_planes]
    for name in _MANIFESTS:
        versions: list[list[Json]] = [manifests.get(name) or [] for manifests in rendered]
        if not versions or any(_images(each) != _images(versions[0]) for each in versions):
            continue
        objects = versions[0]
        running = [found for each in objects if _images([each]) and (found := kube.find(_path(each)))]
        if running and _images(running) != _images(objects):
            say(name.partition("-")[2], f"updating to {', '.join(_images(objects))}")
            # The workload last: an interrupted run is noticed only while its images are the old ones.
            for each in sorted(objects, key=lambda each: bool(_images([each]))):
                if kube.find(_path(each)):
                    kube.patch(_path(each), _changes(each))


def _images(objects: list[Json]) -> list[str]:
    pods = [each.get("spec", {}).get("template", {}).get("spec", {}) for each in objects]
    return sorted({container["image"] for pod in pods for container in pod.get("containers", [])})


def _path(manifest: Json) -> str:
    group, metadata = manifest["apiVersion"], manifest["metadata"]
    root = "/api/v1" if group == "v1" else f"/apis/{group}"
    namespace = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    return f"{root}{namespace}/{manifest['kind'].lower()}s/{metadata['name']}"


def _changes(manifest: Json) -> Json:
    changes: dict[str, Any] = {key: value for key, value in manifest.items() if key not in ("metadata", "status")}
    if "spec" in changes:
        # Somebody may have scaled it.
        changes["spec"] = {key: value for key, value in changes["spec"].items() if key != "replicas"}
    return changes
