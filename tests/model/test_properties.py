"""Invariants of the planner, over seeded random stacks and edits."""

import json
import random
from ipaddress import ip_address, ip_network

import pytest

from kubewright.model.changes import changes, describe, markdown, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import parse, warnings
from kubewright.model.plan import Plan
from kubewright.model.schema import config_schema
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, STACKS, config, example, plan

SEEDS = range(8)
POOLS = {"control": 10, "work": 20, "gpu": 40, "store": 60}


def random_pool(rng, name, on_proxmox):
    count = rng.choice([1, 3, 5]) if name == "control" else rng.randint(name == "work", 6)
    pool = {
        "role": "control-plane" if name == "control" else "worker",
        "count": count,
        "firstAddress": f"192.0.2.{POOLS[name] + rng.choice([1, 1, 1, 1, 2])}",
        "cpu": rng.choice([2, 4]),
        "memory": rng.choice(["2Gi", "8Gi"]),
        "disk": rng.choice(["40Gi", "40Gi", "60Gi"]),
        "labels": rng.choice([{}, {"b": 1, "a": True}]),
        "taints": rng.choice([[], "a:NoSchedule"]),
    }
    if count > 1 and rng.random() < 0.4:
        pool["nodes"] = {f"lab-{name}-{rng.randint(1, count)}": rng.choice([{"absent": True}, {"generation": 2}])}
    if on_proxmox and rng.random() < 0.2:
        pool["hosts"] = rng.sample(["pve1", "pve2", "pve3"], 2)
    if on_proxmox and name == "store":
        pool["disks"] = {"b": {"size": "9Gi"}, "a": {"size": "9Gi"}}
    return pool


def walk(seed):
    """Plans in a row, each one pool's edit away from the one before."""
    rng = random.Random(seed)
    edits = dict([{}, KUBEADM, LIBVIRT, DOCKER][seed % 4])
    on_proxmox = "proxmox" not in edits
    edits |= {"network.subnet6": "2001:db8::/64"} if seed >= 4 else {}
    edits |= {f"pools.{name}": random_pool(rng, name, on_proxmox) for name in POOLS}
    old = plan(edits)
    for _ in range(40):
        pool = rng.choice(list(POOLS))
        edits = edits | {f"pools.{pool}": random_pool(rng, pool, on_proxmox), "rollout.batch": rng.choice([1, 3])}
        new = plan(edits, old)
        yield old, new, pool, edits
        old = new


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}


@pytest.mark.parametrize("seed", SEEDS)
def test_editing_one_pool_never_touches_another(seed):
    for old, new, pool, _ in walk(seed):
        assert [node for node in old.nodes if node.pool != pool] == [node for node in new.nodes if node.pool != pool]
        assert all(change.node.startswith(f"lab-{pool}-") for change in changes(old, new))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_is_a_fixed_point_whatever_the_order_of_keys(seed):
    rng = random.Random(seed)
    for _, new, _, edits in walk(seed):
        stored = Plan.model_validate_json(new.model_dump_json(exclude_none=True))
        again = parse(shuffled(config(edits), rng), "lab", stored)
        assert again == stored and again.model_dump_json() == new.model_dump_json()
        assert (changes(stored, again), refusals(stored, again)) == ([], [])


@pytest.mark.parametrize("seed", SEEDS)
def test_no_two_nodes_share_anything(seed):
    for _, new, _, _ in walk(seed):
        for field in ("name", "address", "address6", "mac", "vm_id", "birth"):
            values = [getattr(node, field) for node in new.nodes if getattr(node, field)]
            assert len(values) == len(set(values)), field
        assert all(ip_address(node.address) in ip_network(new.network.subnet) for node in new.nodes)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_difference_is_listed_once_and_what_is_allowed_is_safe(seed):
    verdicts = set()
    for old, new, _, _ in walk(seed):
        found = changes(old, new)
        differing = {node.name for node in (*old.nodes, *new.nodes) if old.node(node.name) != new.node(node.name)}
        if new.docker:  # where a disk's size is no action, and the preview says so
            resized = [
                was.model_copy(update={"disk_gib": it.disk_gib}) for it in new.nodes if (was := old.node(it.name))
            ]
            idle = differing & {node.name for node in resized if node in new.nodes}
            assert not idle or "has no effect on docker" in " ".join(found.unreached)
            differing -= idle
        assert sorted(change.node for change in found) == sorted(differing)
        verdicts.add(refused := bool(refusals(old, new)))
        if refused:
            continue
        going = {change.node for change in found if change.action in ("rebuild", "remove")}
        for wave in {change.wave for change in found if change.action == "rebuild"}:
            rebuilt = [new.node(change.node) for change in found if change.wave == wave]
            assert len(rebuilt) <= (1 if any(node.is_control_plane for node in rebuilt) else new.rollout.batch)
        assert not any(old.node(name).disks for name in going)
        assert all(node.disk_gib <= new.node(node.name).disk_gib for node in old.nodes if node.name not in going)
        assert all(
            node.name == other.name for node in old.nodes for other in new.nodes if node.address == other.address
        )
    assert verdicts == {True, False}


JUNK = [
    *(GONE, None, True, False, 0, -1, 7, 1.5, 10**30, float("inf"), float("nan"), [], [None], [[1]], {}, {"a": None}),
    *("", " ", "a", "a\nb", "$(id)", "\x1b[2J", "é", "²", "9" * 5000, "1Gi", "1.2.3", "https://[", "qemu:///system"),
    *("0.0.0.0", "255.255.255.255", "10.0.0.0/31", "255.255.255.0/24", "::", "ffff::/16", "fd00::/127", "fd00::/8"),
    *(
        "feff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
        "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
        "none",
        "kubeadm",
        "worker",
    ),
]


def every_key(schema, definitions, given):
    """Each key that the config has or could have, as a path."""
    schema = schema["anyOf"][1] if "anyOf" in schema else schema
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    given = given if isinstance(given, dict) else {}
    named = schema.get("additionalProperties")
    for key, inner in (dict.fromkeys(given or ["a"], named) if named else schema.get("properties", {})).items():
        yield key
        yield from (f"{key}.{rest}" for rest in every_key(inner, definitions, given.get(key)))


@pytest.mark.parametrize("file", sorted(STACKS.iterdir()), ids=lambda file: file.name)
def test_junk_in_any_key_gives_a_plan_or_messages_and_never_a_crash(file):
    base = {key.removeprefix("kubewright:"): value for key, value in example(file.name.split(".")[1]).items()}
    old, schema, rng = parse(config(base=base), "lab"), config_schema(), random.Random(1)
    keys = list(every_key(schema, schema["$defs"], base))
    for key, value in [(key, value) for key in keys for value in rng.sample(JUNK, 3)]:
        try:
            given = config({key: value}, base)
        except (TypeError, AttributeError):
            continue  # the key is inside a list
        try:
            new = parse(given, "lab", old)
        except ConfigError as error:
            assert all(": " in each and "; " in each and each.isprintable() for each in error.problems), error.problems
            assert max(map(len, error.problems)) < 500
        else:
            found = changes(old, new)
            json.dumps([describe(found), markdown(found, refusals(old, new)), warnings(new)])
