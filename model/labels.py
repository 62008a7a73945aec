"""The labels that Kubernetes knows, and which of them the API server lets a node give itself."""

import re

REGION, ZONE = "topology.kubernetes.io/region", "topology.kubernetes.io/zone"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"  # also the key of their taint
_RESERVED = re.compile(r"([^/]+\.)?(kubernetes|k8s)\.io/")
_KUBELETS = re.compile(r"([^/]+\.)?(node|kubelet)\.kubernetes\.io/|topology\.kubernetes\.io/(region|zone)$")


def is_nodes_own(key: str) -> bool:
    return bool(_KUBELETS.match(key) or not _RESERVED.match(key))
