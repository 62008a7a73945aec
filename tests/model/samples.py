"""Stack configs for the model's tests, and edits to them."""

import copy
from pathlib import Path

import pytest

from kubewright.model.errors import ConfigError
from kubewright.model.load import parse, read_stack_file
from kubewright.model.plan import Plan

ROOT = Path(__file__).parents[2]
STACKS = Path(__file__).parent / "stacks"
EXAMPLES = sorted([*ROOT.glob("Pulumi.*.yaml"), *STACKS.glob("*.yaml"), *ROOT.glob("stacks/examples/**/Pulumi.*.yaml")])
GONE = object()
SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaqN5WRiRMruDv7CkwO1fmpEaPvMGlgDrgBBHBlU0lB user@example.org"

LAB = {
    "cluster": {"name": "lab", "distribution": "talos", "kubernetesVersion": "1.34.3", "talos": {"version": "1.12.6"}},
    "proxmox": {"endpoint": "https://pve1.example.org:8006", "hosts": ["pve1", "pve2", "pve3"], "datastore": "tank"},
    "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
    "profiles": {"small": {"cpu": 2, "memory": "4Gi", "disk": "40Gi"}},
    "pools": {
        "control": {"role": "control-plane", "count": 3, "profile": "small", "firstAddress": "192.0.2.11"},
        "work": {"role": "worker", "count": 2, "profile": "small", "firstAddress": "192.0.2.21"},
    },
}
KUBEADM = {"cluster.distribution": "kubeadm", "cluster.talos": GONE, "cluster.image": {"path": "node.qcow2"}}
LIBVIRT = KUBEADM | {"proxmox": GONE, "libvirt": {}}
DOCKER = KUBEADM | {"proxmox": GONE, "docker": {}, "cluster.image": GONE}
NONE = KUBEADM | {"cluster.distribution": "none"}
ADDONS = {"addons": {"csi": {"storageClasses": {"fast": {"storage": "tank"}}}, "metricsServer": {}, "volcano": {}}}
KUBE_PROXY = {"addons.cilium.values.kubeProxyReplacement": False}


def config(edits=None, base=LAB):
    """`base` with each dotted key set, or removed where its value is GONE."""
    sections = copy.deepcopy(base)
    for key, value in (edits or {}).items():
        *parents, last = key.split(".")
        place = sections
        for parent in parents:
            place = place.setdefault(parent, {})
        if value is GONE:
            place.pop(last, None)
        else:
            place[last] = copy.deepcopy(value)
    return {key if ":" in key else f"kubewright:{key}": value for key, value in sections.items()}


def plan(edits=None, previous=None):
    return parse(config(edits), "lab", previous)


def recorded(edits=None):
    """The Plan as release 0.1.0 stored it: with its default Cilium, and without the fields that came later."""
    later = {"on_control_planes", "via_vip", "unusable", "beside_kube_proxy"}
    built = plan(edits)
    stored = built.model_dump(exclude={"addons": dict.fromkeys(("cilium", "csi", "metrics_server", "volcano"), later)})
    stored["addons"]["cilium"]["version"] = "1.20.0"
    return Plan.model_validate(stored)


def problems(edits):
    with pytest.raises(ConfigError) as caught:
        plan(edits)
    return caught.value.problems


def example(name):
    return read_stack_file((STACKS / f"Pulumi.{name}.yaml").read_text())
