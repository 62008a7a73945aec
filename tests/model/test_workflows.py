"""How the workflows install Kubewright on a runner that keeps its Python between jobs."""

import os
import subprocess
import sys
import zipfile

import pytest
import yaml

from tests.model.samples import ROOT


def steps():
    files = [yaml.safe_load(file.read_text()) for file in ROOT.glob("stacks/workflows/*.yml")]
    return [step for file in files for job in file["jobs"].values() for step in job["steps"]]


def wheel(folder, says):
    """Another commit of the same version."""
    path, info = folder / "kubewright-0.1.0-py3-none-any.whl", "kubewright-0.1.0.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("commit.py", f"def main(): print({says!r})")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: kubewright\nVersion: 0.1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\nkubewright = commit:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_no_job_needs_an_action_that_has_builds_for_ubuntu_only():
    assert {step["uses"].partition("@")[0] for step in steps() if "uses" in step} == {"actions/checkout"}


@pytest.mark.slow
def test_each_job_runs_the_kubewright_that_its_checkout_names(tmp_path):
    (script,) = {step["run"] for step in steps() if step.get("name") == "Install Kubewright"}
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "kept"], check=True)
    path = f"{tmp_path}/kept/bin:{os.defpath}"
    for commit in ("first", "second"):
        (job := tmp_path / commit).mkdir()
        (job / "requirements.txt").write_text(f"{wheel(job, commit)}\n")
        (added := job / "path").touch()
        env = {"PATH": path, "RUNNER_TEMP": str(job), "GITHUB_PATH": str(added), "PIP_NO_INDEX": "1"}
        subprocess.run(["bash", "-ec", script], cwd=job, env=env, check=True)
        later = {"PATH": ":".join([*added.read_text().split(), path])}
        assert subprocess.check_output(["kubewright"], env=later, text=True) == f"{commit}\n"
