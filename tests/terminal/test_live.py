"""A real cluster, made and rolled at a terminal of 120 by 45. Each test goes on from the one before."""

import re

import pytest

from tests.docker import cluster
from tests.lab.terminal import Terminal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = cluster.dev(tmp_path_factory.mktemp("dev"))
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
    assert "To use Kubernetes 1.34.3 at https://10.213.7.10:6443:" in terminal.screen
    commands = re.findall(r"(?m)^ +kubewright (.*?) +#", terminal.screen)
    assert [command.split()[0] for command in commands] == ["kubeconfig", "ssh", "status"]
    for command in commands:
        project.kubewright(*command.split())


def test_a_roll_shows_the_node_the_stage_and_how_many_are_left(project):
    project.set("pools.work.memory", "3Gi")
    assert {f"[{3 - n} left] dev-work-{n}: restarting: memory 2048 -> 3072 MiB" for n in (1, 2)} <= progress(project)


def test_so_does_a_rebuild(project):
    project.set("pools.work.generation", 2)
    assert {"[2 left] dev-work-1: joining", "[1 left] dev-work-2: joining"} <= progress(project)
    project.assert_no_changes()
