"""What the user adds to a kubeadm node's configuration."""

from typing import Any

from kubewright.model.plan.base import Frozen


class NodeKubeadm(Frozen):
    patches: tuple[dict[str, Any], ...] = ()  # in the cascade's order
    files: dict[str, str] = {}  # content, by path on the node
