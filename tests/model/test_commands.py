import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.errors import ConfigError
from kubewright.model.history import History
from kubewright.model.intent import decide
from kubewright.model.load import read_stack_file
from kubewright.model.reference import reference
from kubewright.model.run import Run
from kubewright.model.schema import config_schema, stack_schema
from kubewright.operations.cli import plan as plan_command
from kubewright.operations.cli import validate
from kubewright.operations.project import stack_state
from tests.model.samples import EXAMPLES, GONE, KUBE_PROXY, ROOT, config, plan


def kubewright(*arguments):
    """The installed command, with nothing on PATH."""
    program = Path(sys.executable).with_name("kubewright")
    return subprocess.run([program, *arguments], capture_output=True, text=True, env={"PATH": ""})


def invoke(module, *arguments):
    return CliRunner().invoke(module.command, list(map(str, arguments)))


@pytest.fixture
def write(tmp_path):
    def write(name, edits=None):
        (tmp_path / name).write_text(yaml.safe_dump({"config": config(edits)}))
        return tmp_path / name

    return write


def test_every_example_validates():
    assert len(EXAMPLES) >= 6
    done = kubewright("validate", *EXAMPLES)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(": valid (") == len(EXAMPLES)


def test_validate_lists_every_problem_on_standard_error(write):
    file = write("Pulumi.lab.yaml", {"pools.work.memory": 8, "pools.control.count": 2})
    done = kubewright("validate", file, "missing.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert [line.split(": ")[:2] for line in done.stderr.splitlines()] == [
        [str(file), "pools.work.memory"],
        [str(file), "pools.control.count"],
        ["missing.yaml", "cannot be read (No such file or directory); give a stack file, such as Pulumi.dev.yaml"],
    ]


def test_validate_passes_a_file_whose_addresses_are_secret(write):
    done = invoke(validate, write("Pulumi.lab.yaml", {"network.vip": {"secure": "v1:x"}}))
    assert done.exit_code == 0 and "network.vip: the value is encrypted" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(write, encoding):
    file = write("Pulumi.lab.yaml")
    expected = invoke(plan_command, file).stdout
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert "lab-work-2" in expected and invoke(plan_command, file).stdout == expected


def test_keys_without_a_namespace_belong_to_the_project_beside_the_file(write, tmp_path):
    file = write("Pulumi.lab.yaml")
    file.write_text(file.read_text().replace("kubewright:pools", "pools"))
    assert invoke(validate, file).exit_code == 0
    (tmp_path / "Pulumi.yaml").write_text("name: mine\n")
    assert "mine:pools: is under another namespace" in str(invoke(validate, file).exception)


def test_plan_json_has_the_contracts_keys(write):
    done = invoke(
        plan_command, write("Pulumi.blue.yaml", {"cluster.name": GONE, "pools.work.firstVmId": 200}), "--json"
    )
    (nodes,) = json.loads(done.stdout).values()
    assert nodes[-1] == {
        "name": "blue-work-2",
        "pool": "work",
        "role": "worker",
        "address": "192.0.2.22",
        "address6": None,
        "host": "pve2",
        "vmId": 201,
        "cpu": 2,
        "memoryMiB": 4096,
        "diskGiB": 40,
    }


@pytest.mark.parametrize(
    ("old", "new"), [("old.yaml", "Pulumi.lab.yaml"), ("Pulumi.lab.yaml", "new.yaml"), ("old.yaml", "PULUMI.lab.YAML")]
)
def test_two_copies_of_a_file_are_one_stack(write, old, new):
    unnamed = {"cluster.name": GONE}
    edited = write(new, unnamed | {"pools.work.count": 1, "addons.volcano": {}})
    assert json.loads(invoke(plan_command, edited, "--from", write(old, unnamed), "--json").stdout)["changes"] == [
        {
            "node": "lab-work-2",
            "wave": 1,
            "action": "remove",
            "reason": "no longer in the pool work",
            "dataLoss": False,
        },
        {"addon": "volcano", "action": "add", "reason": "version 1.15.0", "dataLoss": False},
    ]


def test_a_refused_change_exits_1_and_still_prints_the_plan(write):
    files = (write("new.yaml", {"pools.work.disk": "20Gi"}), "--from", write("old.yaml"))
    done = kubewright("plan", *files, "--json")
    assert done.returncode == 1 and done.stderr.startswith("refused: pools.work.disk: 20Gi is smaller")
    assert len(json.loads(done.stdout)["refusals"]) == 1
    assert invoke(plan_command, *files, "--markdown").stdout.startswith("**Refused.**")


@pytest.mark.parametrize("established", [True, False])
def test_plan_against_a_stack_refuses_only_for_a_cluster_that_exists(write, monkeypatch, established):
    run = Run(serial=1, plan=plan(), renew_before="2030-01-01")
    past = History(intent=run, completed=run, established=established)
    monkeypatch.setattr(stack_state, "history", {"lab": past}.get)
    done = invoke(plan_command, write("a.yaml", {"cluster.kubernetesVersion": "1.33.0"}), "--stack", "lab")
    assert "Kubernetes 1.34.3 -> 1.33.0" in done.stdout
    assert isinstance(done.exception, ConfigError) == established


def test_the_generated_files_are_current():
    assert (ROOT / "docs/stack.schema.json").read_text() == stack_schema(), "kubewright schema > docs/stack.schema.json"
    assert (ROOT / "docs/reference.md").read_text() == reference(), "kubewright schema --markdown > docs/reference.md"


def test_every_key_has_a_description():
    schema = config_schema()
    keys = [each for section in (schema, *schema["$defs"].values()) for each in section["properties"].values()]
    assert len(keys) > 100 and all(each.get("description") for each in keys)


def test_the_schema_accepts_the_examples_and_catches_slips():
    schema = json.loads(stack_schema())
    jsonschema.Draft202012Validator.check_schema(schema)
    editor = jsonschema.Draft202012Validator(schema)
    for file in EXAMPLES:
        editor.validate({"config": read_stack_file(file.read_text())})
    secure = {"secure": "v1:x"}
    short = {"pools.work.taints": "a:NoSchedule", "addons.volcano": True, "proxmox.hosts": "pve1", "other:key": 1}
    editor.validate({"config": config(short | {"proxmoxToken": secure, "rollout.gate": secure})})
    for slip in ({"pools.work.memroy": "1Gi"}, {"pools.work.memory": 4}, {"docker": {}}, {"pool": {}}):
        assert not editor.is_valid({"config": config(slip)}), slip


def test_a_new_cluster_with_load_balancers_and_kube_proxy_is_refused_by_validate_and_by_preview(write):
    edits = KUBE_PROXY | {"network.loadBalancers": ["192.0.2.200-192.0.2.220"]}
    done = invoke(validate, write("Pulumi.lab.yaml", edits))
    assert "kubeProxyReplacement" in str(done.exception)
    with pytest.raises(ConfigError, match="kubeProxyReplacement"):
        decide(plan(edits), History(), date(2030, 1, 1))
