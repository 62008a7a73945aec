"""Rebuilds of many nodes in one run, on the cluster in memory."""

import copy
from contextlib import suppress

import pytest

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.whereabouts import on_old_images
from tests.steps.world import Killed, World, assert_converged, dev, on_proxmox

pytestmark = pytest.mark.usefixtures("simulated")
CONTROL, WORK = [f"dev-control-{n}" for n in (1, 2, 3)], ["dev-work-1", "dev-work-2"]
THEN = ["finish", "revert", "further"]


def anew(config=None, pools=("control", "work"), **keys):
    config = copy.deepcopy(config or dev())
    for name in pools:
        config["pools"][name] |= keys or {"generation": 2}
    return config


def readdressed():
    return anew(anew(pools=["work"]), ["control"], firstAddress="10.213.7.51")


def acts(world, *kinds):
    return [(act, name) for act, name in world.acts if act in kinds]


def names(world, kind):
    return [name for _, name in acts(world, kind)]


def running(config):
    world = World()
    world.up(config)
    world.acts.clear()
    return world


def interrupted(world, config, fuse, surely=False):
    """A copy, after an `up` that was killed at that act. Unless `surely`, the `up` may have ended before it."""
    trial = copy.deepcopy(world)
    trial.fuse = fuse
    with pytest.raises(Killed) if surely else suppress(Killed):
        trial.up(config)
    trial.fuse = None
    return trial


@pytest.mark.parametrize("config", [anew(), readdressed()], ids=["generation", "address"])
def test_each_node_is_back_before_the_next_goes(world, config, tmp_path):
    assert [(each.wave, each.node) for each in world.decide(config).changes] == list(enumerate(CONTROL + WORK, 1))
    world.up(config)
    turn = ("reset", "delete", "create", "join")
    assert acts(world, *turn) == [(act, name) for name in CONTROL + WORK for act in turn]
    assert list(tmp_path.glob(".kubewright/snapshots/*/*.db"))
    assert_converged(world, config)


def test_workers_go_by_the_batch_and_the_gate_is_asked_for_each_wave(monkeypatch):
    asked = []
    gate = "kubewright.operations.steps.disruption.require_users_gate"
    monkeypatch.setattr(gate, lambda live, nodes: asked.append([node.name for node in nodes]))
    config = anew(pools=["work"], count=3) | {"rollout": {"batch": 2}}
    world = running(config)
    world.up(anew(config))
    assert asked == [*([name] for name in CONTROL), WORK, ["dev-work-3"]]
    assert_converged(world, anew(config))


@pytest.mark.parametrize("fault", ["boot", "services"])
@pytest.mark.parametrize("victim", ["dev-control-1", "dev-control-3", "dev-work-1", "dev-work-2"])
def test_a_failed_wave_stops_the_rest_however_often_it_is_run_and_a_revert_begins_with_it(world, victim, fault):
    world.bad = lambda node: fault if node.name == victim and node.generation == 2 else None
    with pytest.raises(KubewrightError, match=rf"(?s){victim}.*no further node is rebuilt"):
        world.up(anew())
    for _ in range(2):
        with pytest.raises(KubewrightError, match=victim):
            world.up(anew())
    done = (CONTROL + WORK)[: (CONTROL + WORK).index(victim) + 1]
    assert names(world, "delete") == done
    world.acts.clear()
    world.up(dev())
    assert names(world, "delete") == [victim, *done[:-1]]
    assert_converged(world, dev())


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("then", THEN)
def test_killed_at_any_point_the_next_up_converges(world, then, step):
    config = readdressed()
    after = {"finish": config, "revert": dev(), "further": anew(config, generation=3)}[then]
    whole = copy.deepcopy(world)
    whole.up(config)
    for fuse in range(THEN.index(then) % step, len(whole.acts), step):
        trial = interrupted(world, config, fuse, surely=True)
        trial.up(after)
        assert_converged(trial, after)


@pytest.mark.parametrize("pools", [["control"], ["work"], ["control", "work"]], ids="+".join)
def test_a_rebuild_with_an_upgrade_and_other_counts_goes_in_the_order_of_its_preview(world, pools):
    """The world itself fails the test if a kubelet gets ahead of a control plane."""
    config = anew(anew(anew(pools=pools), ["work"], count=3), ["control"], count=5)
    config["pools"]["work"]["nodes"] = {"dev-work-2": {"absent": True}}
    config["cluster"]["kubernetesVersion"] = "1.35.0"
    previewed = [change.node for change in world.decide(config).changes]
    trial = copy.deepcopy(world)
    trial.up(config)
    assert list(dict.fromkeys(name for _, name in acts(trial, "join", "upgrade", "reset"))) == previewed
    assert_converged(trial, config)
    for fuse in range(len(pools), len(trial.acts), 7):
        trial = interrupted(world, config, fuse)
        trial.up(config)
        assert_converged(trial, config)


def test_an_upgrade_by_waves_can_be_taken_back_only_until_a_control_plane_serves_it(world):
    config = anew()
    config["cluster"]["kubernetesVersion"] = "1.35.0"
    early, late = world, copy.deepcopy(world)
    for trial, victim in ((early, "dev-control-1"), (late, "dev-control-2")):
        trial.bad = lambda node, victim=victim: "boot" if (node.name, node.generation) == (victim, 2) else None
        with pytest.raises(KubewrightError, match=victim):
            trial.up(config)
    early.up(dev())
    assert_converged(early, dev())
    with pytest.raises(KubewrightError, match=r"1\.34\.0 would downgrade dev-control-1"):
        late.up(dev())


@pytest.mark.parametrize("dead", ["dev-control-3", "dev-work-2"])
def test_a_dead_node_is_rebuilt_before_any_other_of_its_role(world, dead):
    world.boxes[dead].running = False
    config = anew(pools=[dead.split("-")[1]])
    refreshed = copy.deepcopy(world)
    refreshed.refresh()
    with pytest.raises(KubewrightError, match=rf"{dead} is out of service .* run `pulumi up` again"):
        world.up(config)
    for each in (world, refreshed):
        each.up(config)
        assert names(each, "delete")[0] == dead
        assert_converged(each, config)


def test_a_control_plane_that_stops_while_another_is_out_gives_way_once_it_is_started(world):
    world.fuse = 3  # cordoned, out of etcd, reset
    with pytest.raises(Killed):
        world.up(anew())
    world.fuse, world.boxes["dev-control-3"].running = None, False
    world.refresh()
    world.up_again_if_told(anew())
    assert names(world, "delete")[0] == "dev-control-1"
    assert_converged(world, anew())


def test_a_sole_control_plane_is_rebuilt_only_beside_two_new_ones():
    world = running(dev(1))
    with pytest.raises(ConfigError, match="is the only control plane"):
        world.up(anew(dev(1)))
    world.up(anew())
    assert acts(world, "join", "leave etcd")[:3] == [*(("join", n) for n in CONTROL[1:]), ("leave etcd", CONTROL[0])]
    assert_converged(world, anew())


def test_the_control_planes_move_to_another_pool(world):
    config = dev()
    config["pools"]["head"] = config["pools"].pop("control") | {"firstAddress": "10.213.7.51"}
    world.up(config)
    assert_converged(world, config)


def test_a_worker_is_promoted_before_a_control_plane_is_demoted():
    def cluster(first, second):
        config = dev()
        config["pools"]["control"] |= {"count": 1, "role": first}
        config["pools"]["work"] |= {"count": 1, "role": second}
        return config

    world = running(cluster("control-plane", "worker"))
    world.up(config := cluster("worker", "control-plane"))
    assert names(world, "delete") == ["dev-work-1", "dev-control-1"]
    assert_converged(world, config)


def volume(key, value):
    rule = {"key": key, "operator": "In", "values": [value]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    return {
        "metadata": {"name": "v"},
        "spec": {"claimRef": {"namespace": "db", "name": "rows"}, "nodeAffinity": affinity},
    }


def test_a_volume_that_an_earlier_drain_brought_needs_consent_too(world):
    def bad(node):
        world.volumes = [(volume("kubernetes.io/hostname", "dev-work-2"), None)]

    world.bad = bad
    with pytest.raises(KubewrightError, match="dev-work-2: holds the only copy of db/rows"):
        world.up(anew(pools=["work"]))
    assert names(world, "reset") == ["dev-work-1"]


def test_machines_are_known_to_run_an_old_image_until_they_are_rebuilt():
    world, config = running(on_proxmox()), on_proxmox()
    config["cluster"]["image"] = {"path": "newer.qcow2"}
    world.up(config)
    assert on_old_images(world.history) == CONTROL + WORK
    world.up(config := anew(config, ["work"]))
    assert on_old_images(world.history) == CONTROL
    config["cluster"]["image"] = on_proxmox()["cluster"]["image"]
    world.up(config)
    assert on_old_images(world.history) == WORK
