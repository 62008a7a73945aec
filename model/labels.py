"""Which labels the API server lets a node give itself."""

import re

_RESERVED = re.compile(r"([^/]+\.)?(kubernetes|k8s)\.io/")
_KUBELETS = re.compile(r"([^/]+\.)?(node|kubelet)\.kubernetes\.io/|topology\.kubernetes\.io/(region|zone)$")


def is_nodes_own(key: str) -> bool:
    return bool(_KUBELETS.match(key) or not _RESERVED.match(key))
