"""Plans to build add-ons from."""

from kubewright.model.merge import merge
from kubewright.model.plan import Plan

TOKEN_SECRET = "0f3c1d52-aaaa-4bbb-8ccc-77d1e0a4c9b6"
TOKEN = f"csi@pve!lab={TOKEN_SECRET}"
CILIUM = {"chart": "cilium", "repo": "https://charts.example.org", "version": "1.20.0", "namespace": "kube-system"}
CLASSES = {"fast": {"storage": "local-zfs", "default": True}, "shared": {"storage": "ceph", "fstype": "xfs"}}
CSI = CILIUM | {"namespace": "csi-proxmox", "region": "lab", "storage_classes": CLASSES}
CONTROL_PLANE_TAINT = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}


def node(number, **fields):
    return {
        "name": f"lab-work-{number}",
        "pool": "work",
        "role": "worker",
        "birth": "0",
        "address": f"192.0.2.{20 + number}",
        "mac": f"00:00:5E:00:53:{number:02}",
        "cpu": 2,
        "memory_mib": 4096,
        "disk_gib": 40,
    } | fields


LAB = {
    "name": "lab",
    "distribution": "talos",
    "kubernetes_version": "1.34.3",
    "endpoint": "https://192.0.2.10:6443",
    "proxmox": {"endpoint": "https://pve1.example.org:8006"},
    "network": {
        "subnet": "192.0.2.0/24",
        "gateway": "192.0.2.1",
        "pods": ["10.244.0.0/16"],
        "services": ["10.96.0.0/16"],
    },
    "nodes": [node(1, role="control-plane", taints=[CONTROL_PLANE_TAINT]), node(2)],
    "addons": {"cilium": CILIUM},
}


def plan(**changes):
    return Plan.model_validate(merge(LAB, changes))
