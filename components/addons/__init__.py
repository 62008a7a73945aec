"""What runs in the cluster: Cilium, storage, metrics, batch scheduling and the user's own charts."""

from kubewright.components.addons.addons import Addons
from kubewright.components.addons.cilium import Cilium, CiliumArgs
from kubewright.components.addons.proxmox_csi import ProxmoxCsi, ProxmoxCsiArgs, StorageClassArgs

__all__ = ["Addons", "Cilium", "CiliumArgs", "ProxmoxCsi", "ProxmoxCsiArgs", "StorageClassArgs"]
