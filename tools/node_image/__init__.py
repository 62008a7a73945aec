"""A Kubernetes node built from packages alone: Debian 13, conda-forge's Kubernetes, and no container registry.

Everything is built on first use and kept in set-up's cache.
"""

from kubewright.tools.node_image.container import VOLUMES, ensure, for_node, prepare, run_flags
from kubewright.tools.node_image.filesystem import rootfs
from kubewright.tools.node_image.kubernetes import VERSIONS, binary, bundle

__all__ = ["VERSIONS", "VOLUMES", "binary", "bundle", "ensure", "for_node", "prepare", "rootfs", "run_flags"]
