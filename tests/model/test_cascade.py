"""Node settings at the cluster, a profile, a pool and a node."""

import re

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.config.settings import Profile
from kubewright.model.load import warnings
from kubewright.model.merge import Additive, merge
from kubewright.model.plan import Plan
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, plan, problems

ONE = "pools.work.nodes.lab-work-1"
CONTROL, WORK = ["lab-control-1", "lab-control-2", "lab-control-3"], ["lab-work-1", "lab-work-2"]
SIZES = {"cpu": 2, "memory": "4Gi", "disk": "40Gi"}
BARE = {f"cluster.{key}": value for key, value in SIZES.items()} | {
    "profiles": {"own": {}},
    "pools.control.profile": GONE,
    "pools.work.profile": "own",
}
REACH = {"cluster": CONTROL + WORK, "profiles.own": WORK, "pools.work": WORK, ONE: WORK[:1]}
# By setting: the stack, a value, and how to see it on a Node.
SETTINGS = {
    "cpu": ({}, 7, lambda node: node.cpu == 7),
    "memory": ({}, "7Gi", lambda node: node.memory_mib == 7168),
    "disk": ({}, "70Gi", lambda node: node.disk_gib == 70),
    "bandwidth": (LIBVIRT, "1Gbit", lambda node: node.bandwidth and node.bandwidth.inbound_mbit == 1000),
    "datastore": ({}, "fast", lambda node: node.datastore == "fast"),
    "image": (KUBEADM, {"path": "own.qcow2"}, lambda node: node.image.path == "own.qcow2"),
    "labels": ({}, {"a": "b"}, lambda node: node.labels.get("a") == "b"),
    "taints": ({}, "a:NoExecute", lambda node: any(taint.key == "a" for taint in node.taints)),
    "disks": ({}, {"a": {"size": "9Gi"}}, lambda node: [disk.size_gib for disk in node.disks] == [9]),
    "devices": ({}, {"mapping": "gpu"}, lambda node: [each.mapping for each in node.devices] == ["gpu"]),
    "nics": ({}, {"bridge": "san"}, lambda node: [nic.bridge for nic in node.nics] == ["san"]),
    "vm": ({}, {"cpuType": "host"}, lambda node: node.vm and node.vm.cpu_type == "host"),
    "cloudInit": (KUBEADM, {"timezone": "UTC"}, lambda node: node.cloud_init == {"timezone": "UTC"}),
    "kubeadm.files": (KUBEADM, {"/etc/a": "a"}, lambda node: node.kubeadm and node.kubeadm.files == {"/etc/a": "a"}),
    "talos.extensions": ({}, "zfs", lambda node: "zfs" in node.talos.schematic),
    "talos.patches": ({}, {"debug": True}, lambda node: node.talos.patches == ({"debug": True},)),
}


def _seen(built, node):
    return node.model_copy(update={"cloud_init": built.cloud_config(node)})


def test_every_setting_has_a_case():
    assert {key.partition(".")[0] for key in SETTINGS} == set(Profile.known_keys())


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_reaches_the_nodes_below_its_level_and_no_others(setting):
    start, value, has = SETTINGS[setting]
    old = plan(start | BARE)
    for level, reached in REACH.items():
        new = plan(start | BARE | {f"{level}.{setting}": value}, old)
        assert [node.name for node in new.nodes if has(_seen(new, node))] == reached, level
        assert sorted(change.node for change in changes(old, new)) == ([] if setting == "image" else reached), level


def test_the_nearer_value_wins():
    edits = dict(BARE)
    for cpu, level in enumerate(REACH, 3):
        edits[f"{level}.cpu"] = cpu
        assert plan(edits).node(WORK[0]).cpu == cpu
    assert [node.cpu for node in plan(edits).nodes] == [3, 3, 3, 6, 5]


def test_only_the_nearest_profile_counts_and_it_lies_just_below_its_level():
    edits = {
        "profiles.small.labels": {"size": "small"},
        "profiles.big": {"cpu": 8, "memory": "16Gi", "disk": "80Gi"},
        "cluster.profile": "small",
        "pools.control.profile": GONE,
        "pools.work.memory": "6Gi",
        ONE: {"profile": "big", "cpu": 9},
    }
    found = [(node.cpu, node.memory_mib, "size" in node.labels) for node in plan(edits).nodes[2:]]
    assert found == [(2, 4096, True), (9, 16384, False), (2, 6144, True)]


def test_mappings_merge_patches_and_extensions_add_up_and_other_lists_are_replaced():
    edits = {"pools.work.taints": "a:NoSchedule", f"{ONE}.taints": []}
    edits |= {"profiles.own.disks.a": {"size": "9Gi", "mount": "/var/mnt/a"}, f"{ONE}.disks.a.size": "20Gi"}
    for n, level in enumerate(REACH):
        edits |= {f"{level}.labels": {f"l{n}": "x", "last": n}, f"{level}.talos.extensions": f"e{n}"}
        edits[f"{level}.talos.patches"] = {"machine": {"n": n}}
    one, other = plan(BARE | edits).workers
    assert [patch["machine"]["n"] for patch in one.talos.patches] == [0, 1, 2, 3]
    assert one.talos.extensions == (*other.talos.extensions, "siderolabs/e3") and len(one.talos.extensions) == 4
    assert one.labels.keys() >= {"l0", "l1", "l2", "l3"} and (one.labels["last"], other.labels["last"]) == ("3", "2")
    assert [(node.disks[0].size_gib, node.disks[0].mount) for node in (one, other)] == [
        (20, "/var/mnt/a"),
        (9, "/var/mnt/a"),
    ]
    assert (len(one.taints), len(other.taints)) == (0, 1)


def test_an_image_and_a_bandwidth_are_replaced_whole():
    edits = {"cluster.image.sha256": "a" * 64, "pools.work.image.url": "https://example.org/b.qcow2"}
    edits |= {"profiles.small.bandwidth": "1Gbit", "pools.work.bandwidth.inbound": "5Mbit", f"{ONE}.bandwidth": {}}
    built = plan(LIBVIRT | edits)
    one, other = built.workers
    assert (one.image.path, one.image.sha256, one.bandwidth) == (None, None, None)
    assert (other.bandwidth.inbound_mbit, other.bandwidth.outbound_mbit) == (5, None)
    assert [each.partition(":")[0] for each in warnings(built) if "sha256" in each] == ["pools.work.image.sha256"]


def test_a_nodes_own_card_has_the_address_that_it_gives():
    cards = {
        "pools.work.nics": {"bridge": "san", "firstAddress": "198.51.100.11/24"},
        "pools.work.nodes.lab-work-2.nics": {"bridge": "san", "firstAddress": "198.51.100.254/24"},
    }
    assert [node.nics[0].address for node in plan(cards).workers] == ["198.51.100.11/24", "198.51.100.254/24"]


def test_a_pool_needs_no_size_that_each_of_its_nodes_has():
    edits = {"pools.work.profile": GONE, "pools.work.nodes": dict.fromkeys(WORK, SIZES)}
    assert plan(edits) == plan()


def test_moving_a_setting_leaves_the_plan_equal_and_a_stored_plan_knows_where_it_was():
    assert plan(BARE) == plan()
    stored = Plan.model_validate_json(plan({f"{ONE}.cpu": 3, "pools.work.disk": "50Gi"}).model_dump_json())
    assert [[stored.key(node, key) for key in SIZES] for node in stored.workers] == [
        [f"{ONE}.cpu", "profiles.small.memory", "pools.work.disk"],
        ["profiles.small.cpu", "profiles.small.memory", "pools.work.disk"],
    ]


MOUNTED = {"size": "1Gi", "mount": "/var/mnt/a"}
CARD = {"bridge": "san", "firstAddress": "198.51.100.11/24"}
MISTAKES = [
    ({f"{ONE}.memory": 4}, f"{ONE}.memory: 4 is ambiguous"),
    ({f"{ONE}.profile": "smal"}, f"{ONE}.profile: smal is not among the profiles; did you mean small?"),
    ({"cluster.profile": "smal"}, "cluster.profile: smal is not among"),
    ({"profiles.small.profile": "small"}, "profiles.small.profile: unknown key; it belongs at "),
    ({"profiles.big": {"cpu": 8, "disk": "9Gi"}, f"{ONE}.profile": "big"}, f"{ONE}.memory: is missing; .* node's"),
    (KUBEADM | {"pools.control.nodes.lab-control-2.cpu": 1}, "pools.control.nodes.lab-control-2.cpu: 1 fails"),
    (KUBEADM | BARE | {"cluster.memory": "1Gi"}, "cluster.memory: 1024Mi fails"),
    (KUBEADM | {"profiles.small.talos": {}}, "profiles.small.talos: has no effect with the distribution kubeadm"),
    (KUBEADM | {f"{ONE}.image.path": "a.iso"}, f"{ONE}.image.path: a.iso is not a plain disk"),
    (KUBEADM | {"cluster.image": GONE, "pools.work.image.path": "a.raw"}, "cluster.image: is missing"),
    (DOCKER | {f"{ONE}.image.path": "a.raw"}, f"{ONE}.image: has no effect on docker"),
    (DOCKER | {"cluster.nics": {"bridge": "a"}}, "cluster.nics: is not available on docker; .* proxmox or libvirt"),
    (DOCKER | {f"{ONE}.host": "a"}, f"{ONE}.host: a has no effect on docker"),
    (LIBVIRT | {"profiles.small.datastore": "a"}, "profiles.small.datastore: a is for proxmox"),
    ({"cluster.labels": {"kubernetes.io/hostname": "a"}, f"{ONE}.labels.a": "b"}, "cluster.labels: kubernetes.io/"),
    ({"cluster.disks.a": MOUNTED, f"{ONE}.disks.b": MOUNTED}, f"{ONE}.disks: /var/mnt/a is the mount of 2 disks"),
    ({"cluster.disks.a": MOUNTED | {"mount": "/a"}, f"{ONE}.disks.a.size": "2Gi"}, "cluster.disks.a.mount: /a is read"),
    ({f"{ONE}.disks.a.mount": "/var/mnt/a"}, f"{ONE}.disks.a.size: is missing"),
    ({"profiles.small.devices": {"address": "01:00.0"}}, r"profiles.small.devices\[0\]: a token"),
    (LIBVIRT | {"profiles.small.devices": {"address": "01:00.0"}, "pools.control.devices": []}, "profiles.small.dev"),
    ({"pools.work.nics": CARD, "pools.work.nodes.lab-work-2.nics": CARD}, r"pools.work.nodes.lab-work-2.nics\[0\]"),
    ({"cluster.nics": CARD}, r"cluster.nics\[0\].firstAddress: .* overlaps"),
]


@pytest.mark.parametrize(("edits", "start"), MISTAKES, ids=[start[:60] for _, start in MISTAKES])
def test_a_mistake_is_named_once_and_where_it_was_written(edits, start):
    (message,) = problems(edits)
    assert re.match(start, message), message


@pytest.mark.parametrize("level", REACH)
def test_a_refusal_names_the_level_too(level):
    old = plan(BARE)
    (message,) = refusals(old, plan(BARE | {f"{level}.disk": "9Gi"}, old))
    assert message.startswith(f"{level}.disk: 9Gi is smaller than the 40Gi of {', '.join(REACH[level])},")


def test_merge_leaves_its_arguments_alone():
    below = {"a": {"b": 1, "c": [1]}, "d": {"e": 1}, "f": Additive([1])}
    merged = merge(below, {"a": {"c": [2]}, "d": None, "f": Additive([2])})
    assert merged == {"a": {"b": 1, "c": [2]}, "d": None, "f": (1, 2)}
    assert below == {"a": {"b": 1, "c": [1]}, "d": {"e": 1}, "f": (1,)}
