"""`kubewright init`, the workflows that it adds, and shell completion."""

import os
import re
import subprocess

import pytest
import yaml

from kubewright.model.load import parse
from kubewright.operations.distributions.kubeadm import Kubeadm
from kubewright.tools.project_files import read_config
from tests.kubeadm import jobs
from tests.lab import tools
from tests.model.samples import ROOT

EXAMPLES = sorted(path.name.split(".")[1] for path in ROOT.glob("stacks/examples/Pulumi.*.yaml"))


def run(folder, *command, **env):
    env = os.environ | tools.environment() | env
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_every_example_can_be_added_to_one_project_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine\n")
    assert len(EXAMPLES) == 12
    for example in EXAMPLES:
        said = run(tmp_path, "kubewright", "init", ".", "--example", example).stdout
        assert f"setup --stack {example}\n" in said
        assert ("kubectl" in said) != example.endswith(("-none", "-slurm"))
    assert run(tmp_path, "kubewright", "validate", *tmp_path.glob("Pulumi.*.yaml")).stdout.count(": valid") == 12
    assert (tmp_path / "requirements.txt").read_text() == "mine\n"
    again = run(tmp_path, "kubewright", "init", ".")
    assert (again.returncode, again.stderr) == (
        1,
        "Pulumi.dev.yaml: exists; give the new stack another name with --stack\n",
    )


def test_a_second_stack_from_an_example_keeps_the_edited_files_of_the_first(tmp_path):
    said = run(tmp_path, "kubewright", "init", ".", "--example=homelab").stdout
    assert "Edit Pulumi.homelab.yaml and the files in homelab/" in said
    (values := tmp_path / "homelab/cilium.yaml").write_text("debug: {enabled: true}\n")
    assert "Kept homelab/cilium.yaml" in run(tmp_path, "kubewright", "init", ".", "-e", "homelab", "-s", "two").stdout
    assert values.read_text() == "debug: {enabled: true}\n"


def test_kubeadm_accepts_the_company_example():
    plan = parse(read_config(ROOT / "stacks/examples/Pulumi.company.yaml"), "company")
    steps = Kubeadm(jobs.job(plan, jobs.identity()))
    assert list(steps.findings()) == []
    assert "oidc-issuer-url" in steps.show(plan.control_planes[0], secrets=False)


@pytest.mark.parametrize(("arguments", "message"), [([], "is another program"), (["--stack=a;b"], "cannot start")])
def test_a_refused_init_writes_nothing(tmp_path, arguments, message):
    (tmp_path / "__main__.py").write_text("import pulumi_aws\n")
    assert message in run(tmp_path, "kubewright", "init", ".", *arguments).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["__main__.py"]


def test_a_stack_that_exists_gets_a_timer_that_systemd_accepts(tmp_path):
    folder = tmp_path / "100% 'my' $clusters"
    run(tmp_path, "kubewright", "init", folder, "--example=lab").check_returncode()
    before = set(folder.iterdir())
    assert "exists" in run(folder, "kubewright", "init", ".", "--example=lab", "--systemd").stderr
    assert "systemctl enable --now" in run(folder, "kubewright", "init", ".", "--stack=lab", "--systemd").stdout
    assert set(folder.iterdir()) - before == {folder / "systemd"}
    units = sorted(path.name for path in folder.glob("systemd/*"))
    assert units == [f"kubewright-backup-100-my-clusters-lab.{kind}" for kind in ("service", "timer")]
    done = run(folder / "systemd", "systemd-analyze", "verify", *units, SYSTEMD_LOG_LEVEL="debug")
    assert done.returncode == 0, done.stderr
    assert f"WorkingDirectory: {folder}\n" in done.stdout
    # It only warns of a line that it ignores.
    assert not re.findall(r"kubewright-backup\S*:\d+: .*", done.stderr)


def test_bash_completes_a_subcommand(tmp_path):
    script = 'eval "$(kubewright completion bash)"; COMP_WORDS=(kubewright doc) COMP_CWORD=1'
    script += '; _kubewright_completion kubewright; echo "${COMPREPLY[@]}"'
    assert run(tmp_path, "bash", "-c", script).stdout == "doctor\n"


@pytest.fixture
def repository(tmp_path):
    run(tmp_path, "kubewright", "init", "project", "--example=lab", "--github").check_returncode()
    run(tmp_path / "project", "git", "init").check_returncode()
    return tmp_path / "project"


def test_actionlint_accepts_the_workflows(repository):
    done = run(repository, "actionlint", "-verbose")
    assert done.returncode == 0, done.stdout
    assert "Found 0 errors in 3 files" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "code", "expected"),
    [
        ("count: 2", "count: 3", 0, "| add | ` lab-work-3 ` |"),
        ("disk: 40Gi", "disk: 20Gi", 1, "**Refused.**"),
        ("count: 2", '"@everyone": 1, count: 2', 1, "\n    Pulumi.lab.yaml: pools.work["),
    ],
)
def test_the_offline_check_reports_an_edit_as_markdown(repository, tmp_path, old, new, code, expected):
    commit = "git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    run(repository, "sh", "-c", commit).check_returncode()
    (file := repository / "Pulumi.lab.yaml").write_text(file.read_text().replace(old, new))
    run(repository, "sh", "-c", commit).check_returncode()
    job = yaml.safe_load((repository / ".github/workflows/pull-request.yml").read_text())["jobs"]["consequences"]
    assert "secrets." not in str(job)
    (script,) = [step["run"] for step in job["steps"] if step.get("name") == "Validate and compare"]
    summary = tmp_path / "summary"
    done = run(
        repository,
        "bash",
        "-ec",
        script,
        RUNNER_TEMP=str(tmp_path),
        GITHUB_STEP_SUMMARY=str(summary),
        GITHUB_OUTPUT=os.devnull,
    )
    assert done.returncode == code, done.stderr
    assert summary.read_text().startswith("### `Pulumi.lab.yaml`\n")
    assert expected in summary.read_text()
