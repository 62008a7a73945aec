"""Disks, cards and devices on a running machine, and the birth that it keeps through their edits."""

import pytest

from kubewright.model import birth
from kubewright.model.changes import changes, refusals
from kubewright.model.history import History, StoredMachine
from kubewright.model.identity import Mark
from kubewright.model.plan import Plan
from kubewright.model.run import Run
from tests.model.samples import GONE, KUBEADM, LIBVIRT, plan

ONE, NODE = "pools.work.nodes.lab-work-1", "lab-work-1"
CONSENT = {"rollout.allowDataLoss": NODE}
SAN = {"bridge": "san", "firstAddress": "198.51.100.11/24"}
DMZ = {"bridge": "dmz", "vlan": 7}


def disk(mount=None, name="a"):
    return {f"{ONE}.disks.{name}": {"size": "9Gi", "mount": mount}}


def cards(*given):
    return {f"{ONE}.nics": list(given)}


def after(*files):
    """The Plans of a stack that has had these files in turn, each through the state."""
    plans = [plan(files[0])]
    for edits in files[1:]:
        plans.append(plan(edits, Plan.model_validate_json(plans[-1].model_dump_json(exclude_none=True))))
    return plans


def only(old, new):
    (change,) = changes(old, new)
    return change


@pytest.mark.parametrize(
    ("stack", "before", "edit", "action", "reason"),
    [
        (KUBEADM, {}, disk("/data"), "update", "new data disk a (9Gi)"),
        (LIBVIRT, disk(name="b"), disk() | disk(name="b"), "update", "new data disk a (9Gi)"),
        ({}, {}, disk("/var/mnt/a"), "update", "new data disk a (9Gi)"),
        ({}, {}, disk("/var/lib/a"), "restart", "mounted at boot: /var/lib/a"),
        (KUBEADM, disk("/a"), disk("/b"), "restart", "mount of the disk a /a -> /b"),
        (LIBVIRT, disk(), disk("/b"), "restart", "mount of the disk a none -> /b"),
        (LIBVIRT, {}, cards(DMZ), "update", "new network card on dmz with VLAN 7"),
        ({}, cards(SAN), {}, "restart", "removes the network card on san"),
        ({}, cards(DMZ), cards(DMZ | {"vlan": 8}), "restart", "VLAN of the card"),
        ({}, cards(SAN), cards(SAN | {"bridge": "fast"}), "restart", "bridge of the card"),
        ({}, cards(SAN), cards(SAN | {"firstAddress": "198.51.100.9/24"}), "restart", "address of the card"),
        ({}, {}, {f"{ONE}.devices": {"mapping": "gpu"}}, "restart", "devices none -> gpu"),
        (LIBVIRT, {f"{ONE}.devices": {"address": "01:00.0"}}, {}, "restart", "devices 0000:01:00.0 -> none"),
        ({}, {}, {f"{ONE}.datastore": "fast"}, "migrate", "datastore tank -> fast"),
    ],
)
def test_the_machine_stays(stack, before, edit, action, reason):
    old, new, again = after(stack | before, stack | edit, stack | edit)
    change = only(old, new)
    assert (change.node, change.action, change.data_loss) == (NODE, action, False)
    assert change.reason.startswith(reason)
    assert new.node(NODE).birth == old.node(NODE).birth == birth.digest(new.node(NODE), new)
    assert refusals(old, new) == [] and again == new


def test_a_removed_disk_needs_consent_and_the_others_stay():
    both, left = KUBEADM | disk() | disk(name="b"), KUBEADM | disk(name="b")
    old, new = after(both, left)
    change = only(old, new)
    assert (change.action, change.data_loss) == ("restart", True) and "a (9Gi)" in change.reason
    (refusal,) = refusals(old, new)
    assert refusal.startswith("rollout.allowDataLoss: the edit deletes data disks (a) of lab-work-1;")
    assert refusals(*after(both, left | CONSENT)) == []


@pytest.mark.parametrize("mount", ["/var/lib/kubelet", "/var/lib/etcd/member", "/opt"])
def test_no_disk_comes_or_goes_under_a_members_own_data(mount):
    for files in ((KUBEADM, KUBEADM | disk(mount)), (KUBEADM | disk(mount), KUBEADM | CONSENT)):
        (refusal,) = refusals(*after(*files))
        assert f"disks.a.mount: {mount} holds the running data of lab-work-1" in refusal
    assert refusals(*after(KUBEADM, KUBEADM | disk(mount) | {f"{ONE}.generation": 2})) == []


def test_on_talos_another_mount_rebuilds_even_back_to_the_one_that_it_was_made_with():
    plans = after(disk("/var/mnt/a"), CONSENT, disk("/var/mnt/b"), disk("/var/mnt/a"), disk("/var/mnt/a"))
    assert len({each.node(NODE).birth for each in plans[:3]}) == 1
    assert only(*plans[2:4]).action == "rebuild"
    assert plans[4] == plans[3]


def test_removing_the_first_card_leaves_the_second_alone():
    two, one, both = after(cards(SAN, DMZ), cards(DMZ), cards(SAN, DMZ))
    assert one.node(NODE).nics == two.node(NODE).nics[1:]
    assert only(two, one).reason == "removes the network card on san"
    assert both.node(NODE).nics == two.node(NODE).nics[::-1]


def test_the_order_of_cards_does_not_count_and_like_ones_are_told_apart():
    old, new = after(cards(SAN, DMZ), cards(DMZ, SAN))
    assert new == old
    old, new = after(cards(DMZ), cards(DMZ, DMZ))
    assert new.node(NODE).nics[0] == old.node(NODE).nics[0] != new.node(NODE).nics[1]


def test_taking_an_edit_back_gives_the_first_plan():
    first, _, back = after(KUBEADM, KUBEADM | disk() | cards(SAN) | {f"{ONE}.datastore": "fast"}, KUBEADM)
    assert back == first


def test_a_rebuild_after_edits_in_place_has_the_birth_that_the_file_alone_gives():
    """`adopt` knows a machine that is newer than its backup by that."""
    last = disk() | cards(SAN) | {f"{ONE}.generation": 2}
    assert after({}, disk() | cards(SAN), last)[-1].node(NODE) == plan(last).node(NODE)


def test_a_released_node_is_rebuilt_only_for_what_needs_it():
    start, hold = disk(), {"rollout.hold": NODE}
    *_, held, free = after({}, start, start | hold | cards(SAN), start | cards(SAN))
    assert only(held, free).action == "update"
    *_, held, free = after({}, start, start | hold | {"network.vlan": 9}, start | {"network.vlan": 9})
    assert only(held, free).action == "rebuild"
    first, *_, free = after({}, start, start | hold | {"network.vlan": 9}, start)
    assert free.node(NODE).birth == first.node(NODE).birth


def test_an_unfinished_run_is_completed_or_taken_back_without_another_rebuild():
    edits = cards(SAN) | {"network.vlan": 9}
    _, done, begun = after({}, cards(SAN), edits)
    now = [begun.node(node.name) if node.name == "lab-work-2" else node for node in done.nodes]
    runs = [Run(serial=n, plan=each, renew_before="2030-01-01") for n, each in enumerate((done, begun))]
    machines = {node.name: StoredMachine(Mark("0" * 12, node.name, node.birth), True) for node in now}
    standing = History(completed=runs[0], intent=runs[1], established=True, machines=machines).standing
    assert plan(edits, standing).nodes == begun.nodes
    assert plan(cards(SAN), standing).nodes == done.nodes


def test_a_pools_generation_rebuilds_that_pool_and_a_nodes_own_counts_on_top():
    own = {f"{ONE}.generation": 5}
    old, new = after(own, own | {"pools.work.generation": 2})
    assert [(each.node, each.action, each.reason) for each in changes(old, new)] == [
        (NODE, "rebuild", "generation 5 -> 6"),
        ("lab-work-2", "rebuild", "generation 1 -> 2"),
    ]
    each = {f"pools.work.nodes.lab-work-{n}.generation": 2 for n in (1, 2)}
    assert changes(*after(each, {"pools.work.generation": 2})) == []


@pytest.mark.parametrize(("vm", "action"), [({"bios": "ovmf"}, "rebuild"), ({"cpuType": "host"}, "restart")])
def test_a_vm_setting_reaches_just_the_nodes_whose_own_value_changes(vm, action):
    def found(*files):
        return {(each.node.split("-")[1], each.action) for each in changes(*after(*files))}

    pool, everywhere = {"pools.work.vm": vm}, {"proxmox.vm": vm}
    assert found({}, pool) == found(pool, {"pools.work.vm": GONE}) == {("work", action)}
    assert found(pool, everywhere) == {("control", action)}
    assert found(everywhere, pool | {"pools.control.vm": vm}) == set()
