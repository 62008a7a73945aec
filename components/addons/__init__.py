"""What runs in the cluster: Cilium, storage, metrics, batch scheduling and the user's own charts."""

from kubewright.components.addons.component import Addons

__all__ = ["Addons"]
