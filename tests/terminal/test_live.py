"""Real machines, made and rolled at a terminal of 120 by 45. Each test goes on from the one before."""

import re

import pytest

from tests.docker import cluster
from tests.lab import Project
from tests.lab.terminal import Terminal

pytestmark = pytest.mark.slow

MACHINES = {
    "cluster": {"distribution": "none"},
    "docker": {},
    "network": {"subnet": "10.213.7.0/24", "gateway": "10.213.7.1"},
    "profiles": {"small": {"cpu": 1, "memory": "2Gi", "disk": "20Gi"}},
    "pools": {"work": {"role": "worker", "count": 2, "profile": "small", "firstAddress": "10.213.7.21"}},
}


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dev"), MACHINES)
    yield project
    assert "To use" not in project.destroy("--run-program").stdout
    cluster.assert_nothing_left()


def progress(project):
    """What the last line showed during an update."""
    with Terminal(project, "pulumi", "up", "--yes", "--skip-preview") as terminal:
        shown = {frame.rpartition("\n")[2] for frame in terminal.frames()}
        assert terminal.wait() == 0, terminal.screen
    assert "left]" not in terminal.screen
    return shown


def test_a_success_ends_with_commands_that_work(project):
    with Terminal(project, "pulumi", "up", "--yes", "--skip-preview") as terminal:
        assert terminal.wait() == 0, terminal.screen
    assert "To use the machines:" in terminal.screen
    commands = re.findall(r"(?m)^ +kubewright (.*?) +#", terminal.screen)
    assert [command.split()[0] for command in commands] == ["ssh", "inventory", "status"]
    for command in commands:
        project.kubewright(*command.split())


def test_a_roll_shows_the_node_the_stage_and_how_many_are_left(project):
    project.set("pools.work.memory", "3Gi")
    assert {f"[{3 - n} left] dev-work-{n}: restarting: memory 2048 -> 3072 MiB" for n in (1, 2)} <= progress(project)


def test_so_does_a_rebuild(project):
    project.set("pools.work.generation", 2)
    assert {f"[{3 - n} left] dev-work-{n}: waiting for the new machine" for n in (1, 2)} <= progress(project)
    project.assert_no_changes()
