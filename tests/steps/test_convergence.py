"""The real planner and steps on a cluster in memory, under seeded random edits, kills and dead nodes."""

import random
import re
from contextlib import suppress

import pytest

from kubewright.model.errors import ConfigError, KubewrightError
from tests.edits import REFUSED_LATE, random_edit
from tests.steps.world import Killed, World, assert_converged, dev, on_proxmox

pytestmark = pytest.mark.usefixtures("simulated")
VERSIONS = ("1.34.0", "1.35.0")


def accepted(world, config):
    try:
        world.decide(config)
    except ConfigError:
        return False
    return True


def break_a_machine(world, rng):
    name = rng.choice(sorted(world.boxes))
    if rng.random() < 0.7:
        world.boxes[name].running = False
    elif name not in world.members or world.quorum(without=name):
        del world.boxes[name]


def play(seed):
    rng, world = random.Random(seed), World()
    config = dev() if seed % 3 else on_proxmox()
    config["pools"]["control"]["count"] = rng.choice([1, 3, 3])
    for _ in range(6):
        edited = random_edit(config, rng, VERSIONS)
        if not accepted(world, edited):
            continue
        world.fuse = rng.choice([None, rng.randrange(6), rng.randrange(25), rng.randrange(70)])
        with suppress(Killed, KubewrightError):
            world.up(edited)
        world.fuse = None
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2, 3]) if world.history.established else 0):
            break_a_machine(world, rng)
        world.refresh()
        if rng.random() < 0.3 and accepted(world, further := random_edit(edited, rng, VERSIONS)):
            edited = further  # the next edit meets the faults
        # Go on, or take the edit back. If the one is refused, the other must do.
        choices = [edited, config] if rng.random() < 0.6 else [config, edited]
        for attempt, choice in enumerate(choices):
            try:
                world.up_again_if_told(choice)
            except KubewrightError as refusal:
                assert attempt == 0, refusal
                assert isinstance(refusal, ConfigError) or re.search(REFUSED_LATE, str(refusal)), refusal
                world.refresh()
            else:
                config = choice
                break
        assert_converged(world, config)


@pytest.mark.parametrize("first", [0, 40, *(pytest.param(n, marks=pytest.mark.slow) for n in range(80, 400, 40))])
def test_one_more_up_converges_after_any_edit_kill_or_dead_node(first):
    for seed in range(first, first + 40):
        try:
            play(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def test_a_held_node_keeps_its_old_size_until_the_hold_is_lifted(world):
    config = dev() | {"rollout": {"hold": ["dev-work-1"]}}
    config["pools"]["work"]["memory"] = "3Gi"
    world.up(config)
    assert [name for act, name in world.acts if act == "stop"] == ["dev-work-2"]
    del config["rollout"]
    world.up(config)
    assert [name for act, name in world.acts if act == "stop"] == ["dev-work-2", "dev-work-1"]
    assert_converged(world, config)


def test_workers_restart_in_batches_after_the_control_planes(world):
    config = dev() | {"rollout": {"batch": 2}}
    config["profiles"]["small"]["memory"] = "3Gi"
    world.up(config)
    acts = [act for act in world.acts if act[0] in ("patch", "stop")]
    assert acts[:9] == [(act, f"dev-control-{n}") for n in (1, 2, 3) for act in ("patch", "stop", "patch")]
    assert acts[9:12] == [("patch", "dev-work-1"), ("patch", "dev-work-2"), ("stop", "dev-work-1")]


def test_a_node_that_the_user_cordoned_stays_cordoned(world):
    world.nodes["dev-work-1"]["spec"]["unschedulable"] = True
    config = dev()
    config["pools"]["work"]["memory"] = "3Gi"
    world.up(config)
    assert [name for name, node in world.nodes.items() if node["spec"].get("unschedulable")] == ["dev-work-1"]


def test_neither_of_two_etcd_members_is_restarted(world):
    config = dev()
    config["pools"]["control"]["nodes"] = {"dev-control-3": {"absent": True}}
    world.up(config)
    config["pools"]["control"]["memory"] = "3Gi"
    with pytest.raises(KubewrightError, match="while etcd has two members"):
        world.up(config)
    assert not [act for act in world.acts if act[0] == "stop"]


@pytest.mark.parametrize(
    "edit",
    [{"count": 1}, {"count": 4, "nodes": {"dev-control-2": {"absent": True}, "dev-control-3": {"generation": 2}}}],
)
def test_control_planes_that_are_to_go_are_started_when_etcd_needs_their_votes(world, edit):
    world.boxes["dev-control-2"].running = world.boxes["dev-control-3"].running = False
    world.refresh()
    config = dev()
    config["pools"]["control"] |= edit
    world.up(config)
    assert_converged(world, config)


def test_machines_that_a_killed_run_made_get_todays_size_before_they_join():
    world, larger = World(), dev()
    larger["profiles"]["small"]["memory"] = "3Gi"
    world.fuse = 10  # five machines, each made and recorded
    with pytest.raises(Killed):
        world.up(larger)
    world.fuse = None
    world.up(dev())
    assert_converged(world, dev())


def test_a_cluster_that_lost_every_control_plane_is_not_started_afresh(world):
    for name in world.members:
        del world.boxes[name]
    world.refresh()
    with pytest.raises(KubewrightError, match="kubewright restore"):
        world.up(dev())
    assert world.acts == []


def test_a_machine_that_vanished_unnoticed_points_to_refresh(world):
    del world.boxes["dev-work-1"]
    config = dev()
    config["pools"]["work"]["count"] = 3
    with pytest.raises(KubewrightError, match="dev-work-1: the machine is gone; run `pulumi up --refresh`"):
        world.up(config)
    assert world.acts == []


@pytest.mark.parametrize(("pool", "count", "name"), [("work", 3, "dev-work-3"), ("control", 5, "dev-control-5")])
def test_a_node_that_joined_in_a_failed_run_and_lost_its_machine_is_forgotten_with_the_edit(world, pool, count, name):
    grown = dev()
    grown["pools"][pool]["count"] = count
    world.bad = lambda node: "services" if node.name == name else None
    with pytest.raises(KubewrightError, match="a service fails"):
        world.up(grown)
    assert name in world.nodes
    del world.boxes[name]
    world.refresh()
    world.up(dev())
    assert_converged(world, dev())
