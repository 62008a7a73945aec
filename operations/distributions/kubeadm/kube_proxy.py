"""kube-proxy's configuration and endpoint, on a running cluster."""

import yaml

from kubewright.model.kubeadm_patches.merging import Document, merged
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.kubeadm import cluster
from kubewright.operations.distributions.kubeadm.records import UNFINISHED
from kubewright.operations.reporting.progress import NotYet

NOTE = "kubewright.io/kube-proxy-patches"
_CONFIG = f"{cluster.SYSTEM}/configmaps/kube-proxy"
_DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"


def begin_change(kube: Kube, config: Document, patches: str, server: str | None) -> bool:
    """Whether its pods now restart, one at a time. `patches` is their digest; `server` is None where it cannot move."""
    stored = kube.find(_CONFIG)
    if stored is None:
        return False
    data = {}
    if moved := server and cluster.aimed_at(stored["data"]["kubeconfig.conf"], server):
        data["kubeconfig.conf"] = moved
    if cluster.noted(kube, NOTE) != patches:
        was = yaml.safe_load(stored["data"]["config.conf"])
        kubeadms = {key: was[key] for key in ("bindAddress", "clusterCIDR")}
        kubeadms["clientConnection"] = {"kubeconfig": was["clientConnection"]["kubeconfig"]}
        data["config.conf"] = yaml.safe_dump(merged(config, kubeadms))
    if not data:
        return False
    cluster.note(kube, NOTE, UNFINISHED)
    version = kube.patch(_CONFIG, {"data": data})["metadata"]["resourceVersion"]
    # It has no readiness probe, so without the pause one that fails at its start would reach every node.
    template = {"metadata": {"annotations": {"kubewright.io/config-version": version}}}
    kube.patch(_DAEMON_SET, {"spec": {"minReadySeconds": 5, "template": template}})
    return True


def require_rolled(kube: Kube, nodes: int) -> None:
    found = kube.get(_DAEMON_SET)
    status = found["status"]
    done = min(status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0))
    if status.get("observedGeneration", 0) < found["metadata"]["generation"] or done < min(
        nodes, status["desiredNumberScheduled"]
    ):
        raise NotYet("it does not run on every node yet; see `kubectl -n kube-system logs -l k8s-app=kube-proxy`")
