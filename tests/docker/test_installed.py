"""The package as a user gets it: installed outside the checkout, with the commands that `init` prints."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.docker import cluster

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository(folder):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    run("sh", "-c", commit, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_brings_up_the_dev_cluster_beside_a_components_folder(docker, tmp_path, origin):
    source, venv = repository(tmp_path / "source"), tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # The lab has no index, so the dependencies are borrowed. A folder named this way brings no editable install.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    path = [each for each in os.environ["PATH"].split(":") if each != sysconfig.get_path("scripts")]
    env = {key: value for key, value in os.environ.items() if not key.startswith(("PULUMI_", "PYTHON"))}
    env["PATH"] = ":".join([str(venv / "bin"), *path])
    requirement = f"git+file://{source}"
    if origin == "wheel":
        run("python", "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", tmp_path, source, env=env)
        (requirement,) = tmp_path.glob("*.whl")
    run("python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", requirement, env=env)
    shutil.rmtree(source)

    project = tmp_path / "my project"
    (project / "components").mkdir(parents=True)
    (project / "components/__init__.py").write_text("raise SystemExit('the wrong components')")
    printed = run("kubewright", "init", "my project", "--github", cwd=tmp_path, env=env)
    assert str(requirement) in (project / "requirements.txt").read_text()
    assert len(list(project.glob(".github/workflows/*.yml"))) == 3
    commands = [line for line in printed.splitlines() if line.startswith("    ")]
    script = "\n".join([*commands, "pulumi preview --expect-no-changes", "pulumi destroy --yes"])
    assert run("sh", "-ec", script, cwd=tmp_path, env=env).count(" Ready    ") == 3
    cluster.assert_nothing_left()
