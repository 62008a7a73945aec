"""What stops a run, on the cluster in memory: pairs of faults, changes that break a node, and obstacles."""

import copy
import itertools
from contextlib import suppress

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.distributions.base import Presence
from tests.steps.world import POISON, Killed, World, assert_converged, dev

pytestmark = pytest.mark.usefixtures("simulated")


def acts(world, *kinds):
    return [(act, name) for act, name in world.acts if act in kinds]


def edit_node(config, name, **keys):
    config["pools"][name.split("-")[1]].setdefault("nodes", {})[name] = keys
    return config


def test_a_missing_member_joins_before_another_is_rebuilt(world):
    del world.boxes["dev-control-3"]
    world.refresh()
    config = edit_node(dev(), "dev-control-2", generation=2)
    world.up(config)
    assert acts(world, "leave etcd", "join") == [
        (act, f"dev-control-{n}") for n in (3, 2) for act in ("leave etcd", "join")
    ]
    assert_converged(world, config)


def test_one_of_two_members_is_not_rebuilt(world):
    world.up(config := edit_node(dev(), "dev-control-3", absent=True))
    world.acts.clear()
    with pytest.raises(KubewrightError, match=r"dev-control-2.* two members"):
        world.up(edit_node(config, "dev-control-2", generation=2))
    assert world.acts == []


def delete(world, config, name):
    del world.boxes[name]


def stop(world, config, name):
    world.boxes[name].running = False


def cripple(world, config, name):
    """Only its etcd member lives on, and the user asks for a new machine."""
    world.boxes[name].presence, world.boxes[name].etcd_only = Presence.PARTIAL, True
    rebuild(world, config, name)


def rebuild(world, config, name):
    edit_node(config, name, generation=2)


def drop(world, config, name):
    edit_node(config, name, absent=True)


def swap(world, config, name):
    drop(world, config, name)
    config["pools"]["control"]["count"] += 1


def resize(world, config, name):
    config["pools"]["control"]["memory"] = "3Gi"


@pytest.mark.parametrize(
    "pair",
    list(itertools.permutations([delete, stop, cripple, rebuild, drop, swap, resize], 2)),
    ids=lambda pair: "-".join(fault.__name__ for fault in pair),
)
def test_no_pair_of_faults_costs_the_quorum_or_leaves_one_member_wherever_the_run_is_killed(world, pair):
    """The world itself fails the test at the step that does."""
    config = dev()
    for fault, name in zip(pair, ("dev-control-2", "dev-control-3"), strict=True):
        fault(world, config, name)
    world.refresh()
    for fuse in range(0, 24, 3):
        trial = copy.deepcopy(world)
        trial.fuse = fuse
        with suppress(Killed, KubewrightError):
            trial.up(config)
        trial.fuse = None
        trial.refresh()
        try:
            trial.up_again_if_told(config)
        except KubewrightError as refusal:
            assert "two members" in str(refusal)
            assert drop in pair
        else:
            assert_converged(trial, config)


def test_a_live_change_that_breaks_a_service_stops_at_the_first_node_however_often_it_is_run(world):
    config = dev()
    config["cluster"]["sshKeys"] = [POISON]
    for _ in range(2):
        with pytest.raises(KubewrightError, match=r"dev-control-1: .*its services.*a service fails"):
            world.up(config)
    assert acts(world, "update") == [("update", "dev-control-1")]
    assert not any(node["spec"].get("unschedulable") for node in world.nodes.values())
    world.up(dev())
    assert acts(world, "update") == [("update", "dev-control-1")] * 2
    assert_converged(world, dev())


def test_a_change_that_broke_every_node_can_be_taken_back(world):
    for box in world.boxes.values():
        box.keys = (POISON,)
    world.up(config := dev() | {"rollout": {"batch": 2}})
    assert [box.keys for box in world.boxes.values()] == [()] * 5
    assert_converged(world, config)


def test_a_run_does_not_end_healthy_with_a_failing_service(world):
    world.boxes["dev-work-2"].keys = (POISON,)
    with pytest.raises(KubewrightError, match=r"dev-work-2: .*a service fails"):
        world.up(dev() | {"rollout": {"hold": ["dev-work-2"]}})


def with_cilium(version="1.34.0"):
    config = dev()
    config["network"]["cni"], config["cluster"]["kubernetesVersion"] = "cilium", version
    return config


def test_an_upgrade_that_kills_ciliums_agent_stops_at_the_first_node_and_can_be_taken_back():
    world = World()
    world.up(with_cilium())
    world.fatal_to_agent = "1.34.3"
    for _ in range(2):
        with pytest.raises(KubewrightError, match=r"dev-control-1: .*pod network.*cilium-dev-control-1 is not ready"):
            world.up(with_cilium("1.34.3"))
    assert acts(world, "upgrade") == [("upgrade", "dev-control-1")]
    assert world.nodes["dev-control-1"]["spec"]["unschedulable"]
    world.up(with_cilium())
    assert_converged(world, with_cilium())


def test_no_worker_is_drained_while_anothers_pod_network_is_down():
    world, config = World(), with_cilium()
    world.up(config)
    world.boxes["dev-work-2"].agent = False
    with pytest.raises(KubewrightError, match="the pod network on dev-work-2 is down"):
        world.up(edit_node(config, "dev-work-1", generation=2))
    assert not acts(world, "reset")
    world.up(config := edit_node(with_cilium(), "dev-work-2", generation=2))  # the broken one may go
    assert_converged(world, config)


@pytest.mark.parametrize("edit", [{"memory": "3Gi"}, {"count": 1}, {"nodes": {"dev-work-2": {"generation": 2}}}])
def test_a_locked_machine_stops_the_run_before_any_node_is_drained(world, edit):
    world.locked.add("dev-work-2")
    config = dev()
    config["pools"]["work"] |= edit
    with pytest.raises(KubewrightError, match="dev-work-2: is locked"):
        world.up(config)
    assert world.acts == []


def test_a_restore_is_advised_only_when_the_quorum_is_known_to_be_lost(world):
    config = dev() | {"rollout": {"batch": 2}}
    world.shut_out = True
    with pytest.raises(KubewrightError, match="firewall") as refusal:
        world.up(config)
    assert "restore" not in str(refusal.value)
    world.shut_out = False
    del world.boxes["dev-control-2"], world.boxes["dev-control-3"]
    with pytest.raises(KubewrightError, match="restore a backup"):
        world.up(config)
