"""`stop`, `start` and `restart` on the cluster in memory, killed at every point."""

import itertools

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.upkeep import power
from tests.steps.world import Killed, World, assert_converged, dev


def live(world):
    run = world.history.intent
    return world.live(run.settled(run.plan))


def test_workers_stop_first_and_start_last(world, tmp_path):
    power.stop(live(world))
    assert len(list(tmp_path.glob(".kubewright/snapshots/*/*.db"))) == 1
    power.start(live(world))
    order = [(what, name.split("-")[1]) for what, name in world.acts if what in ("stop", "start")]
    expected = [("stop", "work"), ("stop", "control"), ("start", "control"), ("start", "work")]
    assert [key for key, _ in itertools.groupby(order)] == expected
    assert_converged(world, dev())


def test_no_snapshot_means_no_stop(world):
    world.shut_out = True
    with pytest.raises(KubewrightError, match="add --no-snapshot"):
        power.stop(live(world))
    assert world.acts == []


@pytest.mark.parametrize("control", [1, 3])
def test_a_restart_that_is_killed_anywhere_is_finished_by_the_next(simulated, control):
    for fuse in itertools.count():
        (world := World()).up(dev(control))
        world.acts.clear()
        world.fuse = fuse
        try:
            power.restart(live(world), world.plan.nodes)
            break
        except Killed:
            world.fuse = None
        power.restart(live(world), world.plan.nodes)
        assert {name for what, name in world.acts if what == "stop"} == set(world.boxes)
        assert_converged(world, dev(control))
    assert fuse > 3 * len(world.boxes)


def test_a_restart_is_refused_while_another_control_plane_is_down(world):
    world.boxes["dev-control-3"].running = False
    with pytest.raises(KubewrightError, match="refusing to disrupt, because dev-control-3 is powered off"):
        power.restart(live(world), world.plan.control_planes[:1])
    assert world.acts == []
