"""The waves as the preview gives them, and what stays refused."""

import pytest

from kubewright.model.changes import changes, describe, markdown, refusals
from tests.model.samples import GONE, KUBEADM, plan

ANEW = {"pools.control.generation": 2, "pools.work.generation": 2}
CONTROL = ["lab-control-1", "lab-control-2", "lab-control-3"]


def edit(start, edits):
    old = plan(start)
    return old, plan(start | edits, old)


def waves(found):
    return [(each.wave, each.action, each.node) for each in found]


@pytest.mark.parametrize("edits", [ANEW, {"network.vlan": 9}, {"proxmox.vm.bios": "ovmf"}])
def test_control_planes_go_singly_and_workers_by_the_batch(edits):
    old, new = edit({"pools.work.count": 3, "rollout.batch": 2}, edits)
    assert [each.wave for each in changes(old, new)] == [1, 2, 3, 4, 4, 5]
    assert refusals(old, new) == []


def test_every_change_to_a_node_has_a_wave():
    assert [each.wave for each in changes(None, plan())] == [1, None, 2, 3, 4, 4]
    assert waves(changes(*edit({"pools.work.count": 3}, {"pools.work.count": 2, "pools.work.cpu": 4}))) == [
        (1, "restart", "lab-work-1"),
        (2, "restart", "lab-work-2"),
        (3, "remove", "lab-work-3"),
    ]


def test_what_may_be_down_goes_first_but_no_worker_ahead_of_an_upgrade():
    first = ["lab-work-2", "lab-control-3"]
    found = changes(*edit({}, ANEW), first)
    assert [each.node for each in found] == [CONTROL[2], "lab-work-2", *CONTROL[:2], "lab-work-1"]
    found = changes(*edit({}, ANEW | {"cluster.kubernetesVersion": "1.35.0"}), first)
    assert [each.node for each in found] == [CONTROL[2], *CONTROL[:2], "lab-work-2", "lab-work-1"]


def test_the_preview_and_the_comment_show_the_waves():
    found = changes(*edit({}, {"pools.work.generation": 2, "addons.volcano": {}}))
    lines = describe(found).splitlines()
    assert lines[1].startswith("  wave 1  rebuild  lab-work-1 ")
    assert lines[2].startswith("  wave 2  rebuild  lab-work-2 ")
    assert lines[3].startswith("          add      add-on volcano ")
    assert "| rebuild (wave 2) | ` lab-work-2 ` |" in markdown(found)


def test_a_renamed_node_is_said_to_be_that():
    def named(name, address):
        return {"pools.work": {"role": "worker", "profile": "small", "nodes": {name: {"address": address}}}}

    added, removed = changes(*edit(named("athos", "192.0.2.31"), named("porthos", "192.0.2.32")))
    assert (added.action, removed.action) == ("add", "remove")
    assert "renamed from athos, which makes a new machine" in added.reason
    assert "renamed to porthos" in removed.reason
    swapped = changes(*edit({}, {"pools.work.count": 3, "pools.work.nodes.lab-work-1.absent": True}))
    assert "renamed" not in describe(swapped)


def test_only_a_removed_data_disk_loses_data():
    disk = {"pools.work.disks.data.size": "9Gi"}
    assert [each.data_loss for each in changes(*edit(KUBEADM, disk))] == [False, False]
    removed = changes(*edit(KUBEADM | disk, {"pools.work.disks": GONE}))
    assert [(each.action, each.data_loss) for each in removed] == [("restart", True)] * 2


def test_api_names_reach_the_control_planes_one_at_a_time():
    found = changes(*edit({}, {"cluster.apiNames": ["k8s.example.org"]}))
    assert [(each.wave, each.node) for each in found] == list(enumerate(CONTROL, 1))


@pytest.mark.parametrize(
    ("start", "edits", "expected"),
    [
        (
            {"network.vip": GONE, "cluster.endpoint": "api.example.org"},
            {"pools.control.firstAddress": "192.0.2.51"},
            "pools.control: no control plane would keep its address",
        ),
        (KUBEADM, ANEW | {"cluster.kubernetesVersion": "1.36.0"}, "cluster.kubernetesVersion: 1.36.0 skips a minor"),
        ({}, ANEW | {"cluster.kubernetesVersion": "1.33.0"}, "cluster.kubernetesVersion: 1.33.0 would downgrade"),
    ],
)
def test_what_waves_cannot_do_is_refused(start, edits, expected):
    (refusal,) = refusals(*edit(start, edits))
    assert refusal.startswith(expected)
