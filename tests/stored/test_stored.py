"""What earlier releases stored must open, and preview with no change.

Each numbered folder is one release's record: backups of stacks, without etcd's data. Their keys belong to no cluster.
Never rewrite one; `python -m tests.lab python -m tests.stored.record FOLDER [STACK...]` adds more.
"""

import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from kubewright.operations.recovery import backup_file
from tests.lab import Project
from tests.stored.surroundings import PASSPHRASE, surroundings

HERE = Path(__file__).parent
BACKUPS = sorted(HERE.glob("*/*.backup"))
STEPS = {f"cluster-{verb}" for verb in ("intent", "prepare", "bootstrap", "rollout", "join", "retire", "healthy")}


def test_every_stack_has_a_record():
    stacks = {path.stem for path in HERE.glob("stacks/*.yaml")}
    assert {path.stem for path in BACKUPS} == stacks | {"docker", "libvirt", "proxmox"}


def expected(step, backup):
    """New components appear, an unfinished run's steps run again, and certificates come due as a record ages."""
    kind, name = step["urn"].split("::")[2:]
    age = (datetime.now(UTC) - backup.taken).days
    if kind.rpartition("$")[2].startswith("kubewright:index:") or "MachineConfig$" in kind:
        return step["op"] == "create"
    if re.fullmatch(r"cluster-(take-out|rejoin)-\d+", name):
        return step["op"] == "delete" and (age >= 180 or not backup.history.finished)
    if name in STEPS:
        return step["op"] in ("create", "update") and (age >= 180 or not backup.history.finished)
    if name in ("cluster-kubernetes-admin", "cluster-talos-admin"):
        return age >= 180 and kind.endswith(":LocallySignedCert")
    if not re.search(r"(Addons|Cilium)\$", kind) or age < 364:
        return False
    holds_one = kind.endswith(":Secret") or name == "cluster-volcano"
    return kind.endswith(":LocallySignedCert") or (holds_one and step["op"] == "update")


@pytest.mark.parametrize("path", BACKUPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_state_previews_with_no_change(lab, tmp_path, path):
    backup = backup_file.read(path, PASSPHRASE)
    assert backup.history.finished != path.stem.endswith("unfinished")
    config = {key.removeprefix("kubewright:"): it for key, it in yaml.safe_load(backup.stack_file)["config"].items()}
    project = Project(tmp_path / "project", config, stack=backup.stack)
    if (own_files := path.with_suffix("")).exists():
        shutil.copytree(own_files, project.folder, dirs_exist_ok=True)
    with surroundings(project):
        state = json.loads(project.pulumi("stack", "export").stdout)
        state["deployment"]["resources"] = backup.state["deployment"]["resources"]
        project.pulumi("stack", "import", stdin=json.dumps(state))
        steps = json.loads(project.preview("--json").stdout)["steps"]
    changed = [step for step in steps if step["op"] != "same"]
    assert [(step["op"], step["urn"], step.get("diffReasons")) for step in changed if not expected(step, backup)] == []
    if not backup.history.finished:
        assert "cluster-healthy" in {step["urn"].rpartition("::")[2] for step in changed}
