"""A node's kubeadm and kubelet configuration as a whole: for the steps, and for reading."""

import yaml

from kubewright.model.kubeadm_patches.merging import merged
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.operations.distributions.kubeadm import documents, kubelet


def source(plan: Plan, node: Node) -> Source:
    files = {"files": node.kubeadm.files} if node.kubeadm and node.kubeadm.files else {}
    return documents.source(plan, node) | kubelet.source(plan, node) | files


def show(given: Source) -> str:
    """One document of each kind. The kubelet's is the cluster's, where the node has that, under its own."""
    kinds = {document["kind"]: document for document in (*given.get("init", ()), given["join"])}
    own = kinds.pop("KubeletConfiguration", {}) | given["kubelet"]
    if "ClusterConfiguration" in kinds:
        names = {"apiServer": {"certSANs": given["certificates"]["apiServer"]}}
        kinds["ClusterConfiguration"] = merged(kinds["ClusterConfiguration"], names)
    files = f"---\n{yaml.safe_dump({'files': given['files']})}" if "files" in given else ""
    return f"{yaml.safe_dump_all(kinds.values())}---\n# kubelet {kubelet.flags(given)}\n{yaml.safe_dump(own)}{files}"
