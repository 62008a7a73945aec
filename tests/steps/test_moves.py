"""Migration, machines that others moved, and a lost host, on the cluster in memory."""

import copy

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.model.labels import ZONE
from tests.steps.test_waves import acts, interrupted, names, running, volume
from tests.steps.world import Killed, assert_converged, on_proxmox

NODE = "dev-work-1"


@pytest.fixture
def world(simulated):
    return running(on_proxmox())


def pinned(host):
    config = on_proxmox()
    config["pools"]["work"]["nodes"] = {NODE: {"host": host}}
    return config


def zone(world):
    return world.nodes[NODE]["metadata"]["labels"][ZONE]


@pytest.mark.parametrize(("host", "then"), [("pve3", pinned("pve3")), ("pve1", pinned("pve1"))])
def test_a_migration_is_finished_or_taken_back_wherever_it_is_killed(world, host, then):
    """The world itself fails the test if the node was not drained."""
    assert [(each.node, each.action) for each in world.decide(pinned("pve3")).changes] == [(NODE, "migrate")]
    for fuse in range(6):
        trial = interrupted(world, pinned("pve3"), fuse)
        trial.up(then)
        assert (trial.boxes[NODE].host, zone(trial), names(trial, "delete")) == (host, host, [])
        assert_converged(trial, then)
        trial.refresh()
        assert_converged(trial, then)


def test_a_volume_on_the_hosts_own_storage_is_named_before_anything_is_drained(world):
    world.volumes = [(volume(ZONE, "pve1"), NODE)]
    with pytest.raises(KubewrightError, match=f"{NODE}: cannot move to pve3, which lacks the storage of db/rows"):
        world.up(pinned("pve3"))
    assert world.acts == []
    world.volumes[0][0]["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0][
        "values"
    ] += ["pve3"]
    world.up(pinned("pve3"))
    assert zone(world) == "pve3"


def test_the_zone_follows_a_machine_that_someone_else_moved_and_pinning_it_there_does_nothing(world):
    for host in ("pve3", "pve1", "pve2"):
        world.boxes[NODE].host = host
        world.refresh()
        world.up(on_proxmox())
        assert zone(world) == host
        assert_converged(world, on_proxmox())
    assert {act for act, _ in world.acts} == {"patch"}
    world.acts.clear()
    world.up(pinned("pve2"))
    assert world.acts == []
    assert_converged(world, pinned("pve2"))


def test_the_nodes_of_a_lost_host_leave_with_no_drain_and_are_rebuilt_elsewhere(world):
    lost = [name for name, box in world.boxes.items() if box.host == "pve2"]
    for name in lost:
        world.boxes[name].running = False
    config = on_proxmox(lostHosts=["pve2"])
    whole = copy.deepcopy(world)
    whole.up(config)
    assert acts(whole, "reset", "stop", "start") == []
    assert names(whole, "delete Node") == names(whole, "create") == lost == ["dev-control-2", "dev-work-2"]
    for fuse in range(len(whole.acts) + 1):
        trial = interrupted(world, config, fuse)
        trial.up(config)
        assert "pve2" not in {box.host for box in trial.boxes.values()}
        assert_converged(trial, config)


def test_an_endpoint_that_does_not_answer_is_refused_before_anything_changes(simulated):
    config = on_proxmox()
    del config["network"]["vip"]
    config["cluster"] |= {"endpoint": "old.example.org", "apiNames": ["old.example.org", "new.example.org"]}
    world = running(config)
    config["cluster"]["endpoint"] = "new.example.org"
    world.unresolved = {"https://new.example.org:6443"}
    with pytest.raises(KubewrightError, match=r"cluster\.endpoint: https://new\.example\.org:6443 does not serve"):
        world.up(config)
    assert world.acts == []
    world.unresolved = set()
    world.up(config)
    assert_converged(world, config)


def test_a_disk_that_an_unfinished_run_may_have_added_goes_only_with_consent(world):
    config = on_proxmox()
    config["pools"]["work"] |= {"memory": "3Gi", "disks": {"data": {"size": "9Gi"}}}
    world.fuse = 1
    with pytest.raises(Killed):
        world.up(config)
    world.fuse = None
    with pytest.raises(KubewrightError, match=rf"may have given {NODE} data disks \(data\)"):
        world.up(on_proxmox())
    world.up(config := on_proxmox() | {"rollout": {"allowDataLoss": [NODE, "dev-work-2"]}})
    assert_converged(world, config)
