"""What is left on a terminal of 120 by 45 when Pulumi ends, or asks."""

import re

import pytest

from tests.lab import Project
from tests.lab.terminal import Terminal
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import Pve


@pytest.fixture
def project(lab, tmp_path):
    with Pve(tmp_path / "pve") as pve:
        project = Project(tmp_path / "project", edited(LINUX, {"pools.work.count": 11}), stack="lab")
        pve.connect(project)
        yield project


def test_the_question_has_every_node_above_it_and_a_failure_ends_with_its_cause(project):
    project.env["PROXMOX_VE_API_TOKEN"] += "0"
    with Terminal(project, "pulumi", "up") as terminal:
        asked = terminal.until("details")
        assert "Do you want to perform this update?" in asked
        assert "Changes, in order (12 to add):" in asked
        assert re.search(r"add +lab-control-1 +new control-plane at 192.0.2.11 on pve1", asked)
        assert re.search(r"add +lab-work-\{1..11\} +new worker at 192.0.2.21 ... 192.0.2.31 on pve./pve.", asked)
        terminal.type("y")
        terminal.until("> yes")
        terminal.type("\r")
        assert terminal.wait() != 0
    assert re.search(
        r"(?s)running \"exec kubewright step prepare\":\n.*token.*\n +Next: .*`pulumi up`", terminal.screen
    )
    assert "To use" not in terminal.screen


@pytest.mark.slow
def test_an_edit_of_forty_nodes_fits_and_the_outputs_are_still_to_be_had(project):
    project.set("pools.work.count", 39)
    project.up_without_steps()
    project.set("pools.work.generation", 2)
    project.set("pools.control.memory", "8Gi")
    with Terminal(project, "pulumi", "preview") as terminal:
        assert terminal.wait() == 0
    assert re.search(r"wave 1 +restart +lab-control-1 +memory 4Gi -> 8Gi", terminal.screen)
    assert re.search(r"waves 2-40 +rebuild +lab-work-\{1..39\} +generation", terminal.screen)
    with Terminal(project, "pulumi", "stack", "output", "nodes", "--json") as terminal:
        assert terminal.wait() == 0
    assert '"address": "192.0.2.59"' in terminal.screen


@pytest.mark.slow
def test_status_and_repair_say_once_what_ails_many_nodes(project):
    project.set("cluster", {"name": "lab", "distribution": "none", "image": LINUX["cluster"]["image"]})
    project.set("network", {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1"})
    project.up_without_steps()
    for command in ("status", "repair"):
        with Terminal(project, "kubewright", command) as terminal:
            assert terminal.wait() == 1
        assert "lab-work-{1..11}: unreachable" in terminal.screen
