"""What earlier releases stored must open, and preview with no change.

Each folder here is one release's record: backups of a stack on each back end, without etcd's data. Their keys belong to
no cluster. Never rewrite one; `python -m tests.lab python -m tests.stored.record FOLDER` adds another.
"""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from kubewright.operations.kit import backup_file
from tests.lab import Project
from tests.stored.record import PASSPHRASE, surroundings

BACKUPS = sorted(Path(__file__).parent.glob("*/*.backup"))


def test_every_back_end_has_a_record():
    assert {path.stem for path in BACKUPS} == {"docker", "libvirt", "proxmox"}


@pytest.mark.parametrize("path", BACKUPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_state_previews_with_no_change(lab, tmp_path, path):
    backup = backup_file.read(path, PASSPHRASE)
    project = Project(tmp_path / "project", yaml.safe_load(backup.stack_file)["config"], stack=backup.stack)
    with surroundings(project):
        state = json.loads(project.pulumi("stack", "export").stdout)
        state["deployment"]["resources"] = backup.state["deployment"]["resources"]
        project.pulumi("stack", "import", stdin=json.dumps(state))
        steps = json.loads(project.preview("--json").stdout)["steps"]
    changed = {step["urn"].rpartition("::")[2]: step["op"] for step in steps if step["op"] != "same"}
    if datetime.now(UTC) - backup.taken > timedelta(days=180):
        # Certificates are due by now, which renews the administrator's and runs the steps.
        verbs = ("intent", "prepare", "bootstrap", "rollout", "join", "retire", "healthy")
        renewal = {f"cluster-{name}" for name in (*verbs, "kubernetes-admin", "talos-admin")}
        changed = {name: op for name, op in changed.items() if name not in renewal}
    assert changed == {}
