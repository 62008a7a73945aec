import re

import pytest

from kubewright.model.changes import Change, changes, describe, markdown, refusals
from tests.model.samples import DOCKER, GONE, KUBE_PROXY, KUBEADM, LAB, LIBVIRT, NONE, SSH_KEY, plan

CONTROL = ["lab-control-1", "lab-control-2", "lab-control-3"]
WORK = ["lab-work-1", "lab-work-2"]
DISK = {"pools.work.disks.data": {"size": "100Gi", "mount": "/var/mnt/data"}}
SOLE = {"pools.control.count": 1}
CHART = {"addons.charts.app": {"repo": "https://example.org", "version": "1.0.0", "values": {"a": 1}}}


def edit(start, edits):
    old = plan(start)
    return old, plan(start | edits, old)


def patch(pool, **sections):
    return {f"pools.{pool}.talos.patches": [sections]}


def generation(*names):
    return {f"pools.{name.split('-')[1]}.nodes.{name}.generation": 2 for name in names}


@pytest.mark.parametrize(
    ("start", "edits", "subjects", "action", "reason"),
    [
        ({}, {"pools.work.count": 3}, ["lab-work-3"], "add", "new worker at 192.0.2.23 on pve3"),
        ({}, {"pools.work.count": 1}, ["lab-work-2"], "remove", "no longer in the pool work"),
        ({}, {"pools.control.count": 1}, CONTROL[:0:-1], "remove", "no longer in the pool control"),
        ({}, {"pools.control.nodes.lab-control-1.absent": True}, CONTROL[:1], "remove", "no longer in the pool"),
        ({}, {"pools.work.memory": "8Gi"}, WORK, "restart", "memory 4Gi -> 8Gi"),
        ({}, {"profiles.small.cpu": 4}, CONTROL + WORK, "restart", "cpu 2 -> 4"),
        ({}, {"proxmox.vm.cpuType": "host"}, CONTROL + WORK, "restart", "cpuType x86-64-v2-AES -> host"),
        ({}, {"network.mtu": 9000}, CONTROL + WORK, "restart", "MTU default -> 9000"),
        ({}, {"proxmox.vm.tags": "a"}, CONTROL + WORK, "update", "tags"),
        ({}, {"pools.work.labels.a": "b"}, WORK, "update", "labels (a)"),
        ({"pools.work.taints": "a:NoSchedule"}, {"pools.work.taints": []}, WORK, "update", "taints (a)"),
        ({}, {"cluster.registryMirrors.*": "https://m"}, CONTROL + WORK, "update", "registry mirrors"),
        ({}, {"pools.work.disk": "50Gi"}, WORK, "restart", "disk 40Gi -> 50Gi"),
        (KUBEADM, {"pools.work.disk": "50Gi"}, WORK, "update", "disk 40Gi -> 50Gi"),
        (KUBEADM | DISK, {"pools.work.disks.data.size": "1Ti"}, WORK, "update", "disk data 100Gi -> 1024Gi"),
        (KUBEADM, {"cluster.sshKeys": SSH_KEY}, CONTROL + WORK, "update", "SSH keys"),
        (LIBVIRT, {"pools.work.bandwidth": "1Gbit"}, WORK, "update", "bandwidth limits"),
        ({}, {"cluster.kubernetesVersion": "1.35.0"}, CONTROL + WORK, "upgrade", "Kubernetes 1.34.3 -> 1.35.0"),
        ({}, {"cluster.talos.version": "1.13.0", "rollout.hold": CONTROL}, WORK, "upgrade", "Talos 1.12.6 -> 1.13.0"),
        ({}, {"pools.work.talos.extensions": "zfs"}, WORK, "upgrade", "extensions (+zfs)"),
        ({}, {"pools.work.talos.extensions": "zfs", "pools.work.cpu": 3}, WORK, "upgrade", "extensions (+zfs), cpu 2"),
        ({}, patch("work", machine={"sysctls": {"a": "1"}}), WORK, "update", "Talos patches (machine.sysctls)"),
        ({}, patch("work", machine={"features": {"hostDNS": {"enabled": False}}}), WORK, "update", "Talos patches"),
        ({}, patch("work", machine={"features": {"rbac": True}}), WORK, "restart", "Talos patches (machine.features)"),
        ({}, patch("work", kind="TimeSyncConfig", ntp={}), WORK, "update", "Talos patches (TimeSyncConfig)"),
        (patch("work", machine={"files": []}), {"pools.work.talos": GONE}, WORK, "restart", "Talos patches"),
        (
            patch("work", machine={"files": [], "sysctls": {"a": "1"}}),
            patch("work", machine={"files": [], "sysctls": {"a": "2"}}),
            WORK,
            "update",
            "Talos patches (machine.sysctls)",
        ),
        ({}, patch("control", cluster={"etcd": {"a": 1}}), CONTROL, "restart", "Talos patches (cluster.etcd)"),
        ({}, generation("lab-control-1"), CONTROL[:1], "rebuild", "generation 1 -> 2"),
        ({}, generation(*WORK) | {"rollout.batch": 2}, WORK, "rebuild", "generation 1 -> 2"),
        ({}, {"pools.work.nodes.lab-work-1.host": "pve3"}, WORK[:1], "migrate", "host pve1 -> pve3"),
        ({}, {"network.vlan": 9, "rollout.hold": CONTROL + WORK[1:]}, WORK[:1], "rebuild", "VLAN none -> 9"),
        ({"pools.work.count": 1}, {"pools.work.disk": "9Gi"} | generation(WORK[0]), WORK[:1], "rebuild", "generation"),
        (NONE | SOLE, generation(CONTROL[0]), CONTROL[:1], "rebuild", "generation 1 -> 2"),
        ({}, {"addons.volcano": {}}, ["volcano"], "add", "version 1.15.0"),
        ({"addons.volcano": {}}, {"addons.volcano": False}, ["volcano"], "remove", "no longer in the config"),
        ({}, {"addons.cilium.version": "1.21.0"}, ["cilium"], "upgrade", "version 1.20.2 -> 1.21.0"),
        ({}, {"addons.cilium.version": "1.19.6"}, ["cilium"], "upgrade", "version 1.20.2 -> 1.19.6"),
        ({"addons.metricsServer": {}}, {"addons.metricsServer.namespace": "a"}, ["metrics-server"], "rebuild", "names"),
        (CHART, {"addons.charts.app.values.a": "s3cret"}, ["app"], "update", "values (a)"),
        ({}, {"network.loadBalancers": "192.0.2.192/27"}, ["load-balancers"], "add", "addresses 192.0.2.192/27"),
    ],
)
def test_an_edit_has_one_consequence_for_each_affected_node(start, edits, subjects, action, reason):
    old, new = edit(start, edits)
    found = changes(old, new)
    assert [(change.node or change.addon, change.action) for change in found] == [(name, action) for name in subjects]
    assert all(change.reason.startswith(reason) and not change.data_loss for change in found), found
    assert "s3cret" not in describe(found)
    assert refusals(old, new) == []


@pytest.mark.parametrize(
    ("start", "edits"),
    [
        (KUBEADM, {"cluster.image.path": "newer.qcow2"}),
        ({}, {"proxmox.hosts": ["pve4", "pve3", "pve2", "pve1"]}),
        ({}, {"proxmox.endpoint": "pve2", "proxmox.imageDatastore": "images", "rollout.batch": 3}),
        (CHART | {"addons.charts.app.installOnly": True}, {"addons.charts.app.version": "2.0.0"}),
        ({"addons.cilium.installOnly": True}, {"addons.cilium.version": "1.25.0"}),
        ({"rollout.hold": WORK}, {"rollout.hold": []}),
        ({}, {"rollout.hold": CONTROL + WORK, "proxmox.vm.cpuType": "host", "profiles.small.disk": "9Gi"}),
        (patch("work", machine={"a": 1, "b": 2}), {"pools.work.talos.patches": ["machine: {b: 2}", "machine: {a: 1}"]}),
    ],
)
def test_edits_that_touch_nothing(start, edits):
    old, new = edit(start, edits)
    assert (changes(old, new), refusals(old, new)) == ([], [])


def test_changes_come_in_the_order_of_the_steps():
    edits = {
        "pools.work.count": 4,
        "pools.work.labels.a": "b",
        "pools.work.nodes": {"lab-work-1": {"absent": True}, "lab-work-2": {"generation": 2}},
        "pools.control.cpu": 4,
        "addons": {"volcano": {}, "cilium": {"hubble": False}},
    }
    assert [(each.action, each.subject) for each in changes(*edit({"pools.work.count": 3}, edits))] == [
        ("update", "add-on cilium"),
        *(("restart", name) for name in CONTROL),
        ("add", "lab-work-4"),
        ("rebuild", "lab-work-2"),
        ("update", "lab-work-3"),
        ("remove", "lab-work-1"),
        ("add", "add-on volcano"),
    ]


def test_a_new_cluster_is_all_additions():
    found = changes(None, plan())
    assert {change.action for change in found} == {"add"}
    assert [change.node or change.addon for change in found] == [CONTROL[0], "cilium", *CONTROL[1:], *WORK]


@pytest.mark.parametrize("edits", [{"pools.work.count": 1}, generation("lab-work-2")])
def test_a_data_disk_goes_only_with_consent_for_that_node(edits):
    old, new = edit(DISK, edits | {"rollout.allowDataLoss": "lab-work-1"})
    (change,) = changes(old, new)
    assert change.data_loss and "data (100Gi)" in change.reason
    (refusal,) = refusals(old, new)
    assert refusal.startswith("rollout.allowDataLoss: removing or rebuilding lab-work-2 deletes data disks (data)")
    assert refusals(*edit(DISK, edits | {"rollout.allowDataLoss": "lab-work-2"})) == []


TWO_HOSTS = LIBVIRT | {"network.bridge": "br0", "libvirt.hosts": {"a": "qemu:///system", "b": "qemu+ssh://b/system"}}
REFUSED = [
    ({}, {"pools.work.disk": "30Gi"}, "pools.work.disk: 30Gi is smaller than the 40Gi of lab-work-1, lab-work-2..."),
    (DISK, {"pools.work.disks.data.size": "9Gi"}, "pools.work.disks.data.size: 9Gi ... raising its generation"),
    (KUBEADM, {"cluster.kubernetesVersion": "1.36.0"}, "... skips a minor version ...; go to 1.35 first"),
    ({}, {"network.pods": "10.1.0.0/16"}, "network.pods: cannot change from 10.244.0.0/16 to 10.1.0.0/16 ..."),
    ({}, {"network.services": "10.1.0.0/16"}, "network.services: cannot change ...; put it back, or build a new ..."),
    ({}, {"network.nodeMask.ipv4": 25}, "network.nodeMask.ipv4: cannot change from 24 to 25 ..."),
    ({}, {"network.cni": "none"}, "network.cni: cannot change from cilium to none ..."),
    ({}, {"network.vip": "192.0.2.9"}, "network.vip: cannot change from 192.0.2.10 to 192.0.2.9 ..."),
    (SOLE | {"network.vip": GONE}, {"network.vip": "192.0.2.9"}, "network.vip: cannot change from none to ..."),
    ({}, {"cluster.endpoint": "api.example.org"}, "cluster.endpoint: ... add it to cluster.apiNames ..."),
    ({}, {"addons.cilium.namespace": "cni"}, "addons.cilium.namespace: cannot change from kube-system to cni ..."),
    ({}, {"addons.cilium.version": "1.22.0"}, "addons.cilium.version: 1.22.0 skips a minor ... latest 1.21 first"),
    ({}, {"addons.cilium.version": "v1.18.3"}, "addons.cilium.version: v1.18.3 skips a minor ... latest 1.19 first"),
    ({}, KUBE_PROXY, "addons.cilium.values.kubeProxyReplacement: cannot change to false ..."),
    (KUBEADM, KUBE_PROXY, "addons.cilium.values.kubeProxyReplacement: cannot change to false ..."),
    (KUBEADM | KUBE_PROXY, {"addons": {}}, "addons.cilium.values.kubeProxyReplacement: cannot change to true ..."),
    ({}, {"proxmox.region": "home"}, "proxmox.region: cannot change from lab to home ..."),
    ({}, {"cluster.name": "other"}, "cluster.name: cannot change from lab to other ..."),
    ({}, KUBEADM, "cluster.distribution: cannot change from talos to kubeadm ..."),
    (KUBEADM, LIBVIRT, "libvirt: cannot change from proxmox to libvirt ..."),
    (DOCKER, {"network.subnet": "192.0.2.0/25"}, "network.subnet: cannot change ..."),
    (LIBVIRT, {"libvirt.pool": "other"}, "libvirt.pool: cannot change ..."),
    (
        TWO_HOSTS | SOLE,
        {"libvirt.hosts": {"a": "qemu:///system"}},
        "libvirt.hosts: b is gone, and lab-work-2 cannot be removed without its URI; ...",
    ),
    (
        {},
        {"pools.work": GONE, "pools.compute": LAB["pools"]["work"]},
        "pools.compute.firstAddress: lab-compute-1 would reuse the address 192.0.2.21, which lab-work-1 still has ...",
    ),
    (SOLE, generation(CONTROL[0]), "pools.control: lab-control-1 is the only control plane, ... grow to three ..."),
    (
        {},
        {"cluster.kubernetesVersion": "1.35.0", "rollout.hold": CONTROL[2]},
        "rollout.hold: lab-control-3 would stay behind while lab-work-1, lab-work-2 go to Kubernetes 1.35.0, ...",
    ),
]


@pytest.mark.parametrize(("start", "edits", "expected"), REFUSED, ids=[expected[:60] for *_, expected in REFUSED])
def test_refusals_say_why_and_the_way_forward(start, edits, expected):
    (message,) = refusals(*edit(start, edits))
    assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), message), message


def test_a_held_worker_may_lag_one_minor_and_not_two():
    _, lagging = edit(KUBEADM, {"cluster.kubernetesVersion": "1.35.0", "rollout.hold": WORK[0]})
    further = plan(KUBEADM | {"cluster.kubernetesVersion": "1.36.0", "rollout.hold": WORK[0]}, lagging)
    assert refusals(lagging, further) == [
        "rollout.hold: lab-work-1 would fall two minor versions behind Kubernetes 1.36.0; release them at 1.35 first"
    ]


def test_a_new_node_cannot_bring_a_downgrade_past_the_held_ones():
    edits = {"cluster.kubernetesVersion": "1.32.0", "rollout.hold": CONTROL + WORK, "pools.work.count": 3}
    (refusal,) = refusals(*edit({}, edits))
    assert refusal.startswith("cluster.kubernetesVersion: 1.32.0 would downgrade")


def test_a_change_to_every_node_goes_through_in_stages():
    standing, names = plan(), CONTROL + WORK
    for done, name in enumerate(names, 1):
        new = plan({"network.vlan": 9, "rollout.hold": names[done:]}, standing)
        assert refusals(standing, new) == []
        assert [(change.node, change.action) for change in changes(standing, new)] == [(name, "rebuild")]
        standing = new
    assert standing == plan({"network.vlan": 9})


def test_a_released_node_gets_the_cluster_wide_edits_that_it_missed():
    _, held = edit({}, edits := {"proxmox.vm.cpuType": "host", "rollout.hold": WORK[0]})
    later = plan(edits := edits | {"proxmox.vm.tags": "a"}, held)
    assert plan(edits, later) == later
    released = plan(edits := edits | {"rollout.hold": []}, later)
    assert [(each.node, each.action, each.reason) for each in changes(later, released)] == [
        (WORK[0], "restart", "cpuType (edited while it was held), tags (edited while it was held)")
    ]
    assert released == plan(edits)


@pytest.mark.parametrize(
    ("start", "key", "loss"),
    [({"addons.volcano": {}}, "addons.volcano", "every Volcano job"), (CHART, "addons.charts.app", "volume claims")],
)
def test_a_move_to_another_namespace_says_what_is_lost(start, key, loss):
    (change,) = changes(*edit(start, {f"{key}.namespace": "elsewhere"}))
    assert (change.action, change.data_loss) == ("rebuild", True)
    assert "-> elsewhere (uninstalled, then installed again)" in change.reason and loss in change.reason
    assert "**Data may be lost.**" in markdown([change])


def test_describe():
    assert describe(changes(*edit(DISK, {"pools.work.count": 1, "pools.work.cpu": 4}))).splitlines() == [
        "Changes, in order (1 to restart, 1 to remove):",
        "  restart  lab-work-1  cpu 2 -> 4",
        "  remove   lab-work-2  DATA LOSS: no longer in the pool work; deletes its data disks: data (100Gi)",
    ]
    assert describe([]) == "No node or add-on changes."


def test_markdown_keeps_users_text_as_text():
    found = changes(*edit(CHART, {"addons.charts.app.values": {"a": 1, "`x` | <b>@team\n# no": 1}}))
    lines = markdown(found, ["key: [a](b)\n@team"]).splitlines()
    assert lines[2] == "- ` key: [a](b) @team `"
    assert lines[-1] == r"| update | ` add-on app ` | `` values (`x` \| <b>@team # no) `` | no |"


def test_markdown_fits_a_comment():
    text = markdown([Change(node=f"lab-work-{n}", action="add", reason="x" * 80) for n in range(1000)])
    assert len(text) < 65_536
    assert text.startswith("Changes, in order: 1000 to add.") and text.endswith("more lines: run `kubewright plan`.")
