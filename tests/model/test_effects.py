"""What the Plan's fields declare, and above all that no machine's birth digest moves."""

import hashlib
import json
import random

import pytest

from kubewright.model import birth
from kubewright.model.effects import declared
from kubewright.model.plan import Libvirt, Network, Node, NodeTalos, Plan, Proxmox
from kubewright.model.reference import effects, reference
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS
from kubewright.operations.recovery import backup_file
from tests.model.samples import DOCKER, KUBEADM, LIBVIRT, ROOT, plan
from tests.stored.surroundings import PASSPHRASE


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/*/*.backup")), ids=lambda path: path.stem)
def test_stored_nodes_keep_their_birth(path):
    stored = backup_file.read(path, PASSPHRASE).job.plan
    free = [node for node in stored.nodes if node.name not in stored.rollout.hold]  # a held one may be of older days
    assert free and [birth.digest(node, stored) for node in free] == [node.birth for node in free]


def released_digest(node, network, proxmox):
    """As release 0.1.0 made it. Never edit this."""
    facts = {
        **{name: getattr(node, name) for name in ("generation", "role", "address", "address6", "mac", "vm_id")},
        **{name: getattr(network, name) for name in ("gateway", "gateway6", "bridge", "vlan")},
        "host": node.host,
        "datastore": node.datastore,
        "prefix": int(network.subnet.partition("/")[2]),
        "prefix6": int(network.subnet6.partition("/")[2]) if network.subnet6 else None,
        "mtu": None if proxmox else network.mtu,
        "disks": {disk.name: disk.mount or "" for disk in node.disks} or None,
        "devices": [device.model_dump(exclude_none=True) for device in node.devices] or None,
        "nics": [nic.model_dump(exclude_none=True) for nic in node.nics] or None,
        "bios": proxmox.bios if proxmox else None,
        "machine": proxmox.machine if proxmox else None,
    }
    known = {name: value for name, value in facts.items() if value is not None}
    return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()[:8]


ANYWHERE = [
    {"network.subnet": "192.0.2.0/25"},
    {"network.subnet6": "2001:db8::/64"},
    {"network.subnet6": "2001:db8::/80", "network.gateway6": "fe80::1"},
    {"network.mtu": 9000},
    {"network.dns": "192.0.2.2", "pools.work.cpu": 3, "pools.work.labels.a": "b"},
    {"pools.work.nodes.lab-work-1.generation": 0},
    {"pools.control.nodes.lab-control-2": {"generation": 3, "mac": "02:00:5E:00:53:01"}},
]
ON_VMS = [
    {"network.bridge": "br1"},
    {"network.bridge": "br1", "network.vlan": 9},
    {"pools.work.disks.b": {"size": "9Gi"}},
    {"pools.work.disks.a": {"size": "9Gi", "mount": "/var/mnt/a"}},
    {"pools.work.nics": [{"bridge": "a"}, {"bridge": "b", "vlan": 2, "mtu": 1400, "firstAddress": "10.9.0.1/24"}]},
]
ON_PROXMOX = [
    {"proxmox.vm.bios": "ovmf"},
    {"proxmox.vm.machine": "pc", "proxmox.vm.cpuType": "host"},
    {"pools.work.devices": [{"mapping": "b"}, {"mapping": "a"}]},
    {"pools.work.datastore": "fast", "pools.work.firstVmId": 500},
]
ON_LIBVIRT = [{"pools.work.count": 1, "pools.work.devices": {"address": "01:00.0"}}, {"pools.work.bandwidth": "1Gbit"}]


@pytest.mark.parametrize(
    ("start", "more"),
    [({}, ON_VMS + ON_PROXMOX), (KUBEADM, ON_VMS + ON_PROXMOX), (LIBVIRT, ON_VMS + ON_LIBVIRT), (DOCKER, [])],
)
def test_any_node_has_the_birth_that_the_first_release_gave_it(start, more):
    rng = random.Random(14)
    for _ in range(50):
        built = plan(start | {key: it for each in ANYWHERE + more if rng.random() < 0.5 for key, it in each.items()})
        assert [node.birth for node in built.nodes] == [
            released_digest(node, built.network, built.proxmox) for node in built.nodes
        ]


UNDECLARED = {
    Plan: "format kubernetes_version talos_factory kubernetes_downloads network rollout addons origins site "
    "first_endpoint lost_hosts host_choices slurm " + " ".join(BACKENDS),
    Node: "name pool birth born_with provider_id home given_vm_id vm cloud_init",
    NodeTalos: "patches schematic schematic_id installer written",
    Network: "load_balancers reserved pools pool_objects bgp",
    Proxmox: "endpoint more_endpoints maintenance insecure ca_file parallel_creates",
    Libvirt: "hosts dropped",
}


@pytest.mark.parametrize("model", UNDECLARED, ids=lambda model: model.__name__)
def test_a_new_field_says_what_changing_it_does(model):
    """The exceptions are sections, follow from other fields, or are nothing that a machine has."""
    assert set(model.model_fields) - set(dict(declared(model))) == set(UNDECLARED[model].split())


def test_each_declared_key_is_in_the_reference_with_its_effect():
    rows = {}
    for part in reference().split("\n## "):
        prefix = part.partition("`\n")[0].removeprefix("`kubewright:") + "." if part.startswith("`") else ""
        cells = (line.split(" | ") for line in part.splitlines() if line.startswith("| `"))
        rows |= {prefix + row[0].strip("| `"): row[-1] for row in cells}
    assert [(key, effect) for key, effect, _ in effects() if effect not in rows.get(key, "")] == []
    overridden = {key for spec in (*BACKENDS.values(), *DISTRIBUTIONS.values()) for key in spec.effects}
    assert overridden <= {key for key, _, _ in effects()}
