import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kubewright.tools.setup import versions

CHECKOUT = Path(__file__).parents[2]
PACKAGES = ("components", "model", "operations", "stacks", "tools")


def test_the_wheel_holds_every_source_and_data_file_and_runs_set_up(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in PACKAGES:
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"kubewright/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    build = "import sys; from setuptools.build_meta import build_wheel; build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(installed)

    script = (
        "from kubewright.tools.setup import conda, go; print(go.MODULES, go.location('pulumi'), conda.versions('go'))\n"
        "from kubewright.operations.cli.main import main; main()"
    )
    env = {"PYTHONPATH": str(installed), "HOME": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-c", script, "setup", "--env"], cwd=tmp_path, env=env, text=True)
    assert shown.startswith(f"{installed}/kubewright/tools/go ")
    assert f"export PULUMI_BACKEND_URL='file://{tmp_path}/.kubewright/state?metadata=skip'" in shown


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pins = dict(line.split("==") for line in (CHECKOUT / "requirements.txt").read_text().splitlines())
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_go_builds_are_of_the_versions_that_the_releases_are():
    def required(program, module):
        return re.search(rf"{module} v(\S+)", (CHECKOUT / "tools/go" / program / "go.mod").read_text())[1]

    assert required("pulumi", "github.com/pulumi/pulumi/pkg/v3") == versions.PULUMI
    assert required("coredns", "github.com/coredns/coredns") == versions.COREDNS
