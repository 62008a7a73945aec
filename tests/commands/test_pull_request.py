"""The pull-request workflow follows the files that a stack names."""

import pytest
import yaml

from tests.commands.test_named_files import project
from tests.commands.test_projects import run
from tests.model.samples import ROOT

COMMIT = "git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"


@pytest.mark.parametrize(
    ("edit", "code", "expected"),
    [
        ("echo 'timezone: Etc/UTC' >parts/init.yaml", 0, "| update | ` lab-vm-1 ` |"),
        ("rm parts/init.yaml", 1, "does not exist"),
        ("echo notes >parts/notes.md", 0, None),
    ],
)
def test_an_edit_of_a_named_file_is_compared_with_the_base(tmp_path, edit, code, expected):
    folder = project(tmp_path / "repository/cluster").parent
    run(folder, "sh", "-c", f"git init .. && {COMMIT} && {edit} && {COMMIT}").check_returncode()
    job = yaml.safe_load((ROOT / "stacks/workflows/pull-request.yml").read_text())["jobs"]["consequences"]
    (script,) = [step["run"] for step in job["steps"] if step.get("id") == "compare"]
    summary, output = tmp_path / "summary", tmp_path / "output"
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(output)}
    done = run(folder, "bash", "-ec", script, **runner)
    assert done.returncode == code, done.stderr
    assert output.exists() == bool(expected)
    assert expected in summary.read_text() if expected else not summary.read_text()
