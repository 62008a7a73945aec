"""Invariants of births, placement and named nodes, over seeded random edits of a running stack."""

import random
from contextlib import suppress
from functools import cache

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Plan
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, plan
from tests.model.test_named_nodes import AT, NAMED, SIX
from tests.model.test_properties import JUNK

SEEDS = range(4)
HOSTS = ["pve1", "pve2", "pve3", "pve4"]
CARDS = [{"bridge": "a"}, {"bridge": "b", "vlan": 2}, {"bridge": "c", "firstAddress": "198.51.100.11/24"}]


def random_edit(rng):
    return rng.choice(
        [
            {"pools.work.disks": {name: {"size": "9Gi"} for name in rng.sample("abc", rng.randint(0, 2))}},
            {"pools.work.nics": rng.sample(CARDS, rng.randint(0, 3))},
            {"pools.work.datastore": rng.choice(["tank", "fast"])},
            {"pools.work.hosts": rng.sample(HOSTS, rng.randint(2, 4))},
            {"pools.work.nodes.lab-work-1.host": rng.choice([GONE, GONE, *HOSTS])},
            {"pools.work.count": rng.randint(1, 5)},
            {"pools.work.generation": rng.randint(1, 2)},
            {"pools.work.vm.bios": rng.choice(["seabios", "ovmf"])},
            {"proxmox.maintenance": rng.sample(HOSTS, rng.randint(0, 2))},
            {"proxmox.lostHosts": rng.sample(HOSTS, rng.randint(0, 1))},
            {"rollout.hold": rng.choice([[], [], "lab-work-1"])},
        ]
    )


@cache
def walk(seed):
    rng, edits = random.Random(seed), [{}, KUBEADM][seed % 2] | {"proxmox.hosts": HOSTS}
    old, found = plan(edits), []
    for _ in range(60):
        with suppress(ConfigError):
            new = plan(tried := edits | random_edit(rng), old)
            found.append((old, new, tried))
            old, edits = Plan.model_validate_json(new.model_dump_json(exclude_none=True)), tried
    assert len(found) > 40
    return found


def pairs(seed):
    for old, new, edits in walk(seed):
        yield from ((old, was, new, node, edits) for node in new.nodes if (was := old.node(node.name)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_file_again_changes_nothing(seed):
    for _, new, edits in walk(seed):
        again = plan(edits, new)
        assert again == new and (changes(new, again), refusals(new, again)) == ([], [])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_machine_is_replaced_just_for_a_generation_its_firmware_or_a_lost_host(seed):
    for old, was, new, node, _ in pairs(seed):
        lost = was.host in new.lost_hosts
        due = lost or was.generation != node.generation or old.vm(was).bios != new.vm(node).bios
        assert (was.birth != node.birth, was.vm_id != node.vm_id) == (due, lost)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_node_moves_only_when_it_must_or_goes_home(seed):
    for _, was, new, node, edits in pairs(seed):
        closed = {*new.lost_hosts, *new.proxmox.maintenance}
        pin = edits.get(f"pools.work.nodes.{node.name}.host")
        allowed = [pin] if pin in HOSTS else edits.get(f"pools.{node.pool}.hosts", HOSTS)
        if node.name in new.rollout.hold:
            assert node == was
            continue
        assert node.host in allowed and node.host not in closed
        assert node.host in (was.host, was.home) or was.host in closed or was.host not in allowed


@pytest.mark.parametrize("seed", SEEDS)
def test_a_card_that_the_file_keeps_is_the_same_card(seed):
    for _, was, _, node, _ in pairs(seed):
        macs = {card.bridge: card.mac for card in was.nics}
        assert all(macs.get(card.bridge, card.mac) == card.mac for card in node.nics)
        assert len({node.mac, *(card.mac for card in node.nics)}) == len(node.nics) + 1


@pytest.mark.parametrize("seed", SEEDS)
def test_every_lost_disk_is_announced_and_needs_consent(seed):
    for old, new, _ in walk(seed):
        disks = {(node.name, node.birth, disk.name) for node in new.nodes for disk in node.disks}
        losing = {n.name for n in old.nodes for disk in n.disks if (n.name, n.birth, disk.name) not in disks}
        assert {change.node for change in changes(old, new) if change.data_loss} == losing
        assert any(each.startswith("rollout.allowDataLoss") for each in refusals(old, new)) == bool(losing)


@pytest.mark.parametrize("stack", [{}, KUBEADM, LIBVIRT, DOCKER])
def test_writing_a_counted_pool_out_changes_nothing(stack):
    rng = random.Random(5)
    options = [{"network.subnet6": "2001:db8::/64"}, {"pools.work.nodes.lab-work-2.absent": True}]
    options += [{"pools.work.nics": CARDS}] if "docker" not in stack else []
    options += [{"pools.work.firstVmId": 500}, {"proxmox.maintenance": "pve2"}] if "proxmox" not in stack else []
    for _ in range(8):
        edits = stack | {"pools.work.count": rng.randint(2, 12)}
        edits |= {key: value for each in options if rng.random() < 0.5 for key, value in each.items()}
        counted = plan(edits)
        edits |= {f"pools.{pool}.{key}": GONE for pool in ("control", "work") for key in ("count", "firstAddress")}
        for node in rng.sample(counted.nodes, len(counted.nodes)):
            edits[f"pools.{node.pool}.nodes.{node.name}.address"] = node.address
        assert plan(edits) == plan(edits, counted) == counted


@pytest.mark.parametrize(
    "key",
    [
        *(f"pools.control.{key}" for key in ("count", "firstAddress", "firstAddress6", "firstVmId", "nodes", "hosts")),
        *(f"{AT}.athos{key}" for key in ("", ".address", ".address6", ".vmId", ".host", ".absent")),
        *("proxmox.maintenance", "proxmox.lostHosts", "network.reserved"),
    ],
)
def test_junk_around_named_nodes_gives_a_plan_or_messages(key):
    start = NAMED | SIX | {"proxmox.maintenance": "pve3"}
    old = plan(start)
    for value in JUNK:
        try:
            new = plan({name: each for name, each in start.items() if name != key} | {key: value}, old)
        except ConfigError as error:
            assert error.problems and all(": " in each and "; " in each for each in error.problems), error.problems
        else:
            assert all(node.address and node.host in HOSTS for node in new.nodes)
