"""Rebuilds in waves on one real cluster, under a writer. Each test goes on from the one before."""

import copy
import subprocess

import pytest

from tests.docker import cluster
from tests.docker.cluster import assert_converged, containers, events, kill_at, nodes
from tests.lab import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = cluster.dev(tmp_path_factory.mktemp("dev"), control=3, kubernetesVersion="1.33.4")
    project.up("--skip-preview")
    with cluster.writing(project):
        yield project
    cluster.assert_no_secrets(project)
    project.destroy()
    cluster.assert_nothing_left()


def replaced(before):
    return sorted(name for name, (made, _) in containers().items() if made != before[name][0])


def test_a_failed_wave_stops_the_rest_and_a_revert_brings_the_node_back(project):
    before, config = containers(), copy.deepcopy(project.config)
    project.set("pools.control.generation", 7)
    project.set("pools.work.generation", 7)
    project.set("rollout.timeout", 30)
    with project.start_up() as run:
        run.wait_until(lambda: "dev-control-1" in replaced(before), "the new machine")
        cut = ["docker", "exec", "dev-control-1", "systemctl", "mask", "--now", "ssh.service", "ssh.socket"]
        wait_for(lambda: subprocess.run(cut, capture_output=True).returncode == 0, "its SSH to be cut")
        assert run.wait() != 0
    assert "Wave 1 of 5 failed, and no further node is rebuilt" in run.output
    assert "Traceback" not in run.output
    assert project.up("--skip-preview", check=False).returncode != 0
    assert replaced(before) == ["dev-control-1"]

    project.config = config
    project.up("--skip-preview")
    assert replaced(before) == ["dev-control-1"]
    assert_converged(project, control=[1, 2, 3], work=[1, 2])


def test_all_control_planes_get_new_addresses_and_a_new_version_through_kills(project):
    before = containers()
    project.set("pools.control.firstAddress", "10.213.7.51")
    project.set("cluster.kubernetesVersion", "1.34.3")
    project.set("pools.work.count", 1)
    with cluster.writing(project) as writer:
        kill_at(project, "dev-control-1: rebuilt")
        kill_at(project, "dev-control-2: removed from etcd")
        kill_at(project, "dev-control-3: joining")
        print("the longest gap in the API, and what went on:", *writer.longest_gap())
        output = project.up("--skip-preview").stdout
    assert events(output, "joined|changing|Node deleted")[-2:] == [
        ("dev-work-1", "changing"),
        ("dev-work-2", "Node deleted"),
    ]
    assert replaced(before) == [f"dev-control-{n}" for n in (1, 2, 3)]
    found = [node["status"] for node in nodes(project).values()]
    assert [each["addresses"][0]["address"] for each in found] == [f"10.213.7.{n}" for n in (51, 52, 53, 21)]
    cluster.assert_version(project, "v1.34.3")
    assert_converged(project, control=[1, 2, 3], work=[1])
    project.kubewright("status", "--strict")
