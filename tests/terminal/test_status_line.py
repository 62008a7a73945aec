"""The last line, under the real engine and the command plugin, with a script in the place of a step."""

import sys

import pytest

from tests.lab import Project, wait_for
from tests.lab.terminal import Terminal

LINE = "[37 left] production-workers-12: waiting for the other nodes to be healthy (15 s): production-workers-3 is off"
STEP = f"""
import os, time
from kubewright.operations.reporting.status_line import showing
with showing(lambda: {LINE!r}):
    time.sleep(1)
    open("begun", "w").close()
    while not os.path.exists("seen"):
        time.sleep(0.05)
"""
PROGRAM = f"""
import pulumi
from pulumi_command import local
rows = [pulumi.ComponentResource("tests:index:Row", f"row-{{n}}") for n in range(50)]
local.Command("step", create="exec {sys.executable} step.py", opts=pulumi.ResourceOptions(depends_on=rows))
"""


@pytest.fixture
def project(lab, tmp_path):
    (tmp_path / "step.py").write_text(STEP)
    return Project(tmp_path, {}, program=PROGRAM)


def test_it_is_whole_below_a_table_that_fills_the_screen_and_leaves_no_trace(project):
    with Terminal(project, "pulumi", "up", "--yes", "--skip-preview") as terminal:
        assert terminal.until(LINE).endswith(f"\n{LINE}")
        (project.folder / "seen").touch()
        assert terminal.wait() == 0
    assert "production" not in terminal.screen


@pytest.mark.slow
def test_there_is_none_where_pulumi_draws_no_table(project):
    with Terminal(project, "sh", "-c", "pulumi up --yes --skip-preview > log") as terminal:
        wait_for((project.folder / "begun").exists, "the step", 120)
        (project.folder / "seen").touch()
        assert not any("production" in frame for frame in terminal.frames())
        assert terminal.wait() == 0
