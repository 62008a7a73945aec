"""What the controller manager and Cilium's operator would report. No pod is started."""

from datetime import UTC, datetime, timedelta

import yaml

from tests.addons import cilium_operator

GRACE = timedelta(seconds=20)
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def run(kube):
    ready = _ready_nodes(kube)
    for kind in ("daemonsets", "deployments", "statefulsets"):
        for workload in kube.items(f"/apis/apps/v1/{kind}"):
            metadata, status = workload["metadata"], _status(kind, workload, ready)
            if any(workload["status"].get(key, 0) != value for key, value in status.items()):
                if (kind, metadata["name"]) == ("daemonsets", "cilium") and ready:
                    for definition in yaml.safe_load_all(cilium_operator.CRDS):
                        kube("POST", CRDS, definition, tolerate=[409])
                path = f"/apis/apps/v1/namespaces/{metadata['namespace']}/{kind}/{metadata['name']}/status"
                kube("PATCH", path, {"status": status})


def _ready_nodes(kube):
    leases = kube.items("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases")
    renewed = {lease["metadata"]["name"]: datetime.fromisoformat(lease["spec"]["renewTime"]) for lease in leases}
    ready, now = 0, datetime.now(UTC)
    for node in kube.items("/api/v1/nodes"):
        name = node["metadata"]["name"]
        if [each["status"] for each in node["status"].get("conditions", [])] != ["True"]:
            continue
        if now - renewed.get(name, now) < GRACE:
            ready += 1
        else:
            silent = {"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."}
            kube("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": [silent]}})
    return ready


def _status(kind, workload, ready):
    seen = {"observedGeneration": workload["metadata"]["generation"]}
    if kind == "daemonsets":
        counts = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
        return seen | dict.fromkeys((*counts, "numberReady"), ready)
    replicas = workload["spec"]["replicas"]
    running = dict.fromkeys(("readyReplicas", "availableReplicas"), replicas if ready else 0)
    return seen | {"replicas": replicas, "updatedReplicas": replicas} | running
