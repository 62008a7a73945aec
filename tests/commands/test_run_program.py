"""With --run-program, the engine shows the program no earlier state in a refresh or a destroy, and unrefreshed state
in an `up`."""

import json

import pytest

from tests.lab import Project
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import Pve

pytestmark = pytest.mark.slow
HELD = {"rollout.hold": ["lab-work-1"], "pools.work.memory": "8Gi"}


@pytest.fixture
def pve(lab, tmp_path):
    with Pve(tmp_path / "pve") as double:
        yield double


def made(pve, folder, edits):
    project = Project(folder, edited(LINUX, {"pools.work.count": 1} | edits), stack="lab")
    pve.connect(project)
    project.up_without_steps()
    return project


def test_refresh_and_destroy_know_what_stands(pve, tmp_path):
    project = made(pve, tmp_path / "project", {})
    project.assert_no_changes()
    before = project.outputs()["nodes"]
    for key, value in HELD.items():
        project.set(key, value)
    shown = project.pulumi("refresh", "--yes", "--skip-preview", "--run-program").stdout
    assert project.outputs()["nodes"] == before  # a held node is what the state says
    shown += project.destroy("--run-program").stdout
    assert "to add" not in shown
    assert pve.vms == {}


def test_a_member_that_vanished_unseen_is_not_made_again_until_a_run_has_planned_for_it(pve, tmp_path):
    project = made(pve, tmp_path / "project", {})
    pve.delete("lab-work-1")
    stopped = project.up("--skip-preview", "--refresh", "--run-program", check=False)
    assert "lab-work-1: its machine is gone" in stopped.stdout
    assert "run `pulumi up` again" in stopped.stdout
    assert (stopped.returncode != 0, [vm.name for vm in pve.vms.values()]) == (True, ["lab-control-1"])
    shown = json.loads(project.preview("--json", "--refresh", "--run-program").stdout)
    assert "lab-work-1: its machine is gone, and is made again" in str(shown["diagnostics"])
