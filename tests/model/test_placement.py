"""Which host a node runs on: pins, maintenance and lost hosts."""

import re

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import warnings
from kubewright.model.plan import Plan
from tests.model.samples import LAB, LIBVIRT, plan, problems
from tests.model.test_in_place import after

RESTING, LOST = {"proxmox.maintenance": "pve2"}, {"proxmox.lostHosts": "pve2"}
ON_PVE2 = ["lab-control-2", "lab-work-2"]
TWO = "pools.work.nodes.lab-work-2"
THREE_HOSTS = LIBVIRT | {
    "network.bridge": "br0",
    "libvirt.hosts": {name: f"qemu+ssh://{name}/system" for name in ("pve1", "pve2", "pve3")},
}


def actions(old, new):
    return sorted((change.node, change.action) for change in changes(old, new))


def test_another_host_is_a_migration_on_proxmox_and_a_rebuild_on_libvirt():
    pin = {f"{TWO}.host": "pve3"}
    old, new = after({}, pin)
    assert actions(old, new) == [("lab-work-2", "migrate")]
    was, node = old.node("lab-work-2"), new.node("lab-work-2")
    assert (node.birth, node.vm_id, node.labels["topology.kubernetes.io/zone"]) == (was.birth, was.vm_id, "pve3")
    assert actions(*after(THREE_HOSTS, THREE_HOSTS | pin)) == [("lab-work-2", "rebuild")]


def test_maintenance_empties_a_host_and_its_nodes_come_back():
    first, away, still, back = after({}, RESTING, RESTING, {})
    assert actions(first, away) == actions(away, back) == [(name, "migrate") for name in ON_PVE2]
    assert [(node.host, node.home) for node in map(away.node, ON_PVE2)] == [("pve3", "pve2"), ("pve3", "pve2")]
    assert refusals(first, away) == [] and still == away and back == first


def test_a_file_in_maintenance_knows_the_way_back_without_the_state():
    assert actions(*after(RESTING, {})) == [(name, "migrate") for name in ON_PVE2]


def test_maintenance_goes_from_host_to_host():
    plans = after({}, *({"proxmox.maintenance": host} for host in ("pve1", "pve2", "pve3")), {})
    for each in plans[1:-1]:
        assert all(node.host not in each.proxmox.maintenance for node in each.nodes)
    assert plans[-1] == plans[0]


def test_a_node_does_not_return_to_a_host_that_it_may_no_longer_have():
    _, away, narrowed = after({}, RESTING, {"pools.work.hosts": ["pve1", "pve3"]})
    assert actions(away, narrowed) == [("lab-control-2", "migrate")]
    _, away, lost = after({}, RESTING, LOST)
    assert actions(away, lost) == [] and not any(node.home for node in lost.nodes)


def test_maintenance_warns_of_the_quorum_and_of_held_nodes():
    (warning,) = warnings(after({}, RESTING)[1])
    assert warning.startswith("proxmox.maintenance: meanwhile pve3 holds 2 of 3 control planes")
    assert warnings(after({}, RESTING | {"proxmox.hosts": ["pve1", "pve2", "pve3", "pve4"]})[1]) == []
    pin = {f"{TWO}.host": "pve2"}
    held = after(pin, pin | RESTING | {"rollout.hold": "lab-work-2"})[1]
    assert any("pve2 is not emptied of lab-work-2" in each for each in warnings(held))


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (RESTING | {f"{TWO}.host": "pve2"}, f"{TWO}.host: pins it to pve2, which is in proxmox.maintenance; .*hold"),
        (LOST | {f"{TWO}.host": "pve2"}, f"{TWO}.host: pins it to pve2, which is in proxmox.lostHosts; .* the pin"),
        (RESTING | {"pools.work.hosts": "pve2"}, "pools.work.hosts: pve2 is in proxmox.maintenance, .* nowhere.*"),
        ({"proxmox.lostHosts": "pve22"}, r"proxmox.lostHosts: pve22 is not in proxmox.hosts, .*did you mean pve2\?"),
        (LOST | RESTING, "proxmox.maintenance: pve2 is in lostHosts too.*"),
        ({"proxmox.maintenance": LAB["proxmox"]["hosts"]}, "proxmox.maintenance: leaves no host .*"),
    ],
)
def test_a_host_that_cannot_be_left_says_why(edits, expected):
    (message,) = problems(edits)
    assert re.fullmatch(expected, message), message


@pytest.mark.parametrize("leaving", [RESTING, LOST])
def test_a_device_goes_only_to_hosts_that_the_pool_lists(leaving):
    gpu = {"pools.work.devices": {"mapping": "gpu"}}
    with pytest.raises(ConfigError, match=r"lab-work-2 would leave pve2, .* device gpu; .* pools\.work\.hosts"):
        after(gpu, gpu | leaving)
    assert after(gpu, gpu | leaving | {"pools.work.hosts": ["pve1", "pve2"]})[1].node("lab-work-2").host == "pve1"


@pytest.mark.parametrize("ids", [{}, {"pools.work.firstVmId": 500}, {f"{TWO}.vmId": 999_999_999}])
def test_a_lost_hosts_nodes_are_rebuilt_under_ids_that_then_stay(ids):
    fewer = {"proxmox.hosts": ["pve1", "pve3"]}
    first, lost, *later = after(ids, ids | LOST, ids | LOST, ids, ids | fewer)
    assert actions(first, lost) == [(name, "rebuild") for name in ON_PVE2]
    assert all(change.reason.startswith("its host pve2 is lost") for change in changes(first, lost))
    new = [lost.node(name) for name in ON_PVE2]
    assert {node.vm_id for node in new}.isdisjoint(node.vm_id for node in first.nodes)
    assert all(100 <= n.vm_id < 10**9 and n.provider_id.endswith(f"/{n.vm_id}") and n.host != "pve2" for n in new)
    assert all(each.nodes == lost.nodes for each in later)
    assert plan(ids | LOST).nodes == lost.nodes, "a restore has no earlier nodes"
    assert plan(ids | {"pools.work.generation": 2}, later[-1]).node("lab-work-2").vm_id == new[1].vm_id


def test_the_new_id_may_be_written_down_and_a_second_loss_gives_a_third():
    first, lost = after({}, LOST)
    node = lost.node("lab-work-2")
    assert actions(lost, plan({f"{TWO}.vmId": node.vm_id}, lost)) == []
    again = plan({"proxmox.lostHosts": ["pve2", node.host]}, lost).node(node.name)
    assert len({first.node(node.name).vm_id, node.vm_id, again.vm_id}) == 3
    assert plan(LOST | {f"{TWO}.vmId": 700}, first).node(node.name).vm_id == 700


def test_libvirt_gives_a_host_up_too():
    first, lost = after(THREE_HOSTS, THREE_HOSTS | {"libvirt.lostHosts": "pve2"})
    assert actions(first, lost) == [(name, "rebuild") for name in ON_PVE2]
    assert lost.lost_hosts == ("pve2",) and "pve2" not in {node.host for node in lost.nodes}


def test_giving_up_data_disks_needs_consent_and_a_held_node_cannot_stay():
    disk = {"pools.work.disks.a.size": "9Gi", "pools.control.hosts": ["pve1", "pve3"]}
    (refusal,) = refusals(*after(disk, disk | LOST))
    assert refusal.startswith("rollout.allowDataLoss: the data disks (a) of lab-work-2 are given up with their host")
    assert refusals(*after(disk, disk | LOST | {"rollout.allowDataLoss": "lab-work-2"})) == []
    with pytest.raises(ConfigError, match=r"rollout\.hold: lab-work-2 cannot stay on a host in proxmox\.lostHosts"):
        after({}, LOST | {"rollout.hold": "lab-work-2"})


@pytest.mark.parametrize(("start", "hosts"), [({}, ["pve1", "pve2"]), ({"pools.control.count": 1}, ["pve1"])])
def test_a_lost_quorum_points_to_restore(start, hosts):
    (refusal,) = refusals(*after(start, start | {"proxmox.lostHosts": hosts, "proxmox.endpoint": "pve3"}))
    assert refusal.startswith("proxmox.lostHosts: ") and "kubewright restore" in refusal


def test_new_control_planes_spread_across_pools_and_running_ones_stay():
    one = LAB["pools"]["control"] | {"count": 1}
    pools = {f"pools.{name}": one | {"firstAddress": f"192.0.2.{n}"} for n, name in enumerate("ab", 31)}
    pools |= {"pools.control": one | {"hosts": "pve1"}}
    assert sorted(node.host for node in plan(pools).control_planes) == ["pve1", "pve2", "pve3"]
    crowded, wider = after(pools | {"proxmox.hosts": "pve1"}, pools)
    assert wider.nodes == crowded.nodes


@pytest.mark.parametrize(
    ("before", "edit", "line"),
    [
        ({"pools.work.hosts": "pve1"}, {}, "hosts (+pve2, +pve3): new machines only, not lab-work-1, lab-work-2;"),
        ({}, {"pools.work.hosts": ["pve1", "pve3"]}, "hosts (-pve2): new machines only, not lab-work-1;"),
        ({f"{TWO}.host": "pve3"}, {}, "hosts (+pve1, +pve2): new machines only, not lab-work-2;"),
    ],
)
def test_an_edit_of_the_hosts_names_the_nodes_that_stay(before, edit, line):
    (found,) = changes(*after(before, edit)).unreached
    assert found.startswith(line)


def test_pinning_a_node_where_it_is_does_nothing():
    old, new = after({}, {f"{TWO}.host": "pve2"})
    assert new == old


def test_a_plan_of_an_earlier_release_learns_the_choices_with_its_next_edit():
    edits = {"pools.work.hosts": "pve1"}
    stored = Plan.model_validate(plan(edits).model_dump(exclude={"host_choices"}))
    assert plan(edits, stored) == stored
    assert plan(edits | {"pools.work.cpu": 4}, stored).host_choices["lab-work-1"] == ("pve1",)
