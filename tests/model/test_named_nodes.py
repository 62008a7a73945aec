"""Nodes under names and addresses of their own, and the addresses that none may have."""

import re

import pytest

from kubewright.model.changes import changes, refusals
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, NONE, plan, problems
from tests.model.test_in_place import after

AT = "pools.control.nodes"
NAMED = {
    "pools.control": {"role": "control-plane", "profile": "small"},
    f"{AT}.athos": {"address": "192.0.2.31"},
    f"{AT}.porthos": {"address": "192.0.2.47", "memory": "6Gi"},
    f"{AT}.aramis": {"address": "192.0.2.12"},
}
SIX = {"network.subnet6": "2001:db8::/64"}


@pytest.mark.parametrize("stack", [{}, KUBEADM, LIBVIRT, DOCKER, NONE])
def test_a_pool_with_no_count_has_the_nodes_that_it_lists(stack):
    found = plan(stack | NAMED | SIX).control_planes
    assert [(node.name, node.address, node.address6, node.memory_mib) for node in found] == [
        ("aramis", "192.0.2.12", "2001:db8::c", 4096),
        ("athos", "192.0.2.31", "2001:db8::1f", 4096),
        ("porthos", "192.0.2.47", "2001:db8::2f", 6144),
    ]


def test_what_a_node_gives_itself_wins_and_the_others_spread_around_it():
    own = {"address": "192.0.2.31", "address6": "2001:db8::7", "vmId": 8101, "host": "pve1", "mac": "02:00:5E:00:53:01"}
    built = plan(NAMED | SIX | {f"{AT}.athos": own})
    node = built.node("athos")
    assert [node.address, node.address6, node.vm_id, node.host, node.mac] == list(own.values())
    assert [(each.host, each.vm_id % 1000) for each in built.control_planes[::2]] == [("pve2", 12), ("pve3", 47)]


def test_a_counted_node_may_have_its_own_address_too():
    old, new = after({}, {"pools.work.nodes.lab-work-1.address": "192.0.2.40"})
    assert [node.address for node in new.workers] == ["192.0.2.40", "192.0.2.22"]
    assert [(each.node, each.action) for each in changes(old, new)] == [("lab-work-1", "rebuild")]


def test_a_renamed_node_is_a_removal_and_an_addition():
    renamed = NAMED | {f"{AT}.athos": GONE}
    old, new = after(NAMED, renamed | {f"{AT}.rochefort.address": "192.0.2.32"})
    assert [(each.node, each.action) for each in changes(old, new)] == [("rochefort", "add"), ("athos", "remove")]
    assert refusals(old, new) == []
    (refusal,) = refusals(*after(NAMED, renamed | {f"{AT}.rochefort.address": "192.0.2.31"}))
    assert refusal.startswith(f"{AT}.rochefort.address: rochefort would reuse the address 192.0.2.31, which athos")


def test_a_named_node_stays_when_its_pool_is_renamed():
    moved = {key.replace("pools.control", "pools.head"): value for key, value in NAMED.items()}
    old, new = after(NAMED, moved | {"pools.control": GONE})
    assert (changes(old, new), refusals(old, new)) == ([], [])


def test_a_named_node_can_be_held_and_give_up_its_data():
    start = NAMED | {f"{AT}.athos.disks.a.size": "9Gi"}
    old, new = after(
        start, NAMED | {"pools.control.cpu": 4, "rollout.hold": "aramis", "rollout.allowDataLoss": "athos"}
    )
    assert [each.node for each in changes(old, new)] == ["athos", "porthos"] and refusals(old, new) == []


MISTAKES = [
    ({f"{AT}.athos": {}}, f"{AT}.athos.address: is missing; "),
    ({f"{AT}.athos.address": "192.0.2.47"}, f"{AT}.porthos.address: 192.0.2.47 overlaps {AT}.athos.address "),
    ({f"{AT}.athos.address": "192.0.2.22"}, f"pools.work.firstAddress: .* overlaps {AT}.athos.address "),
    ({f"{AT}.athos.address": "192.0.2.10"}, f"{AT}.athos.address: 192.0.2.10 overlaps network.vip"),
    ({f"{AT}.athos.address": "10.0.0.1"}, f"{AT}.athos.address: 10.0.0.1 is outside the subnet"),
    ({f"{AT}.athos.address": "dhcp"}, f"{AT}.athos.address: dhcp is not possible, .* static .* reservation"),
    ({"pools.work.firstAddress": "DHCP"}, "pools.work.firstAddress: DHCP is not possible, .*network.reserved"),
    ({f"{AT}.athos.address6": "2001:db8::7"}, f"{AT}.athos.address6: .* set network.subnet6"),
    ({f"{AT}.athos.vmId": 9999}, f"{AT}.athos.vmId: 9999 .* the CSI's volumes"),
    ({f"{AT}.athos.vmId": 500, f"{AT}.porthos.vmId": 500}, f"{AT}.porthos.vmId: 500 overlaps .*{AT}.athos at 500"),
    ({f"{AT}.athos.vmId": 983021}, f"pools.work.firstVmId: .* overlaps the VM ids of {AT}.athos"),
    (DOCKER | {f"{AT}.athos.vmId": 500}, f"{AT}.athos.vmId: 500 is for proxmox"),
    *(
        ({f"{AT}.athos": GONE, f"{AT}.{name}.address": "192.0.2.31"}, f"{AT}.*: .* is not a node's name")
        for name in ("Athos", "a_b", "-a", "101", "localhost", "a" * 64)
    ),
    ({f"{AT}.athos": GONE, f"{AT}.lab-work-1.address": "192.0.2.31"}, f"{AT}: lab-work-1 is a node of pools.work too"),
    ({f"{AT}.athos": GONE}, f"{AT}: 2 control planes are an even number"),
    ({"pools.control.firstAddress": "192.0.2.50"}, "pools.control.count: is missing; .* remove firstAddress"),
    ({"pools.control.firstVmId": 500}, "pools.control.firstVmId: is for counted nodes; .*`vmId`"),
    ({"pools.control.nics": {"bridge": "a", "firstAddress": "10.9.0.1/24"}}, r"pools.control.nics\[0\].firstAddress"),
    ({"pools.work.count": GONE}, "pools.work.count: is missing"),
    ({"pools.work.firstAddress": GONE}, "pools.work.firstAddress: is missing"),
    ({"pools.work.nodes.gpu.address": "192.0.2.57"}, "pools.work.nodes: gpu is not a node .* remove count"),
    ({"pools.work.cpuType": "host"}, "pools.work.cpuType: unknown key; .* under `vm`"),
    ({"rollout.hold": "atos"}, "rollout.hold: atos is not a node"),
    ({"rollout.allowDataLoss": "all"}, "rollout.allowDataLoss: all is not a node"),
]


@pytest.mark.parametrize(("edits", "start"), MISTAKES, ids=[start[:70] for _, start in MISTAKES])
def test_a_mistake_is_named_once(edits, start):
    (message,) = problems(NAMED | edits)
    assert re.match(start, message), message


@pytest.mark.parametrize(
    ("edits", "start"),
    [
        ({"network.reserved": "192.0.2.20-192.0.2.29"}, "pools.work.firstAddress: 192.0.2.21, 192.0.2.22 overlaps"),
        ({"network.reserved": "192.0.2.40/29"}, f"{AT}.porthos.address: 192.0.2.47 overlaps network.reserved"),
        ({"network.reserved": "192.0.2.1-192.0.2.10"}, "network.vip: 192.0.2.10 overlaps"),
        ({"network.reserved": "192.0.2.128/25", "network.loadBalancers": "192.0.2.99-192.0.2.128"}, "network.loadB"),
        (SIX | {"network.reserved": "2001:db8::2f"}, f"{AT}.porthos.address6: 2001:db8::2f overlaps"),
    ],
)
def test_nothing_of_ours_lies_in_a_reserved_range(edits, start):
    (refusal,) = refusals(None, plan(NAMED | edits))
    assert refusal.startswith(start)


def test_a_pool_cannot_grow_into_a_reserved_range():
    reserved = {"network.reserved": "192.0.2.23-192.0.2.99"}
    assert refusals(None, plan(reserved)) == []
    (refusal,) = refusals(*after(reserved, reserved | {"pools.work.count": 3}))
    assert refusal.startswith("pools.work.firstAddress: 192.0.2.23 overlaps network.reserved")
