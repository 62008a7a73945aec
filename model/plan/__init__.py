"""The Plan: a stack file with every default filled in and every node spelled out.

Plans are stored in the stack's state and in backups, so a new field needs a default and no field may be renamed.
A field that running machines follow declares, with an `Edit`, what changing it does.
"""

from kubewright.model.plan.addons import Addons, Chart, Cilium, Csi, Queue, StorageClass, Volcano
from kubewright.model.plan.base import API_PORT, Frozen, Role
from kubewright.model.plan.kubeadm import NodeKubeadm
from kubewright.model.plan.libvirt import Libvirt
from kubewright.model.plan.network import Network
from kubewright.model.plan.node import CONTROL_PLANE_TAINT, Bandwidth, Device, Disk, Image, Nic, Node, Taint
from kubewright.model.plan.proxmox import Proxmox, Vm
from kubewright.model.plan.site import Login, Proxy, Site
from kubewright.model.plan.talos import NodeTalos
from kubewright.model.plan.whole import Docker, Origins, Plan, Rollout
from kubewright.model.specs import Action

__all__ = [
    "API_PORT",
    "CONTROL_PLANE_TAINT",
    "Action",
    "Addons",
    "Bandwidth",
    "Chart",
    "Cilium",
    "Csi",
    "Device",
    "Disk",
    "Docker",
    "Frozen",
    "Image",
    "Libvirt",
    "Login",
    "Network",
    "Nic",
    "Node",
    "NodeKubeadm",
    "NodeTalos",
    "Origins",
    "Plan",
    "Proxmox",
    "Proxy",
    "Queue",
    "Role",
    "Rollout",
    "Site",
    "StorageClass",
    "Taint",
    "Vm",
    "Volcano",
]
