"""A moved `cluster.endpoint` on the real engine and the Kubernetes provider, previewed against a stored stack."""

import json
import shutil

import pytest
import yaml

from kubewright.operations.recovery import backup_file
from tests.lab import Project
from tests.stored.surroundings import PASSPHRASE, surroundings
from tests.stored.test_stored import HERE

pytestmark = pytest.mark.slow


def test_the_provider_gets_the_new_kubeconfig_and_nothing_is_replaced(lab, tmp_path):
    backup = backup_file.read(path := HERE / "0.1.0/proxmox-talos-addons.backup", PASSPHRASE)
    config = {key.removeprefix("kubewright:"): it for key, it in yaml.safe_load(backup.stack_file)["config"].items()}
    # The record has no apiNames, and a control plane's address is in its certificate without them.
    config["cluster"]["endpoint"] = moved = f"https://{backup.job.plan.control_planes[0].address}:6443"
    assert moved != backup.job.plan.endpoint
    project = Project(tmp_path / "project", config, stack=backup.stack)
    shutil.copytree(path.with_suffix(""), project.folder, dirs_exist_ok=True)
    with surroundings(project):
        state = json.loads(project.pulumi("stack", "export").stdout)
        state["deployment"]["resources"] = backup.state["deployment"]["resources"]
        project.pulumi("stack", "import", stdin=json.dumps(state))
        steps = json.loads(project.preview("--json").stdout)["steps"]
    lasting = [step for step in steps if not step["urn"].split("::")[2].endswith(":LocallySignedCert")]  # these age
    assert [step["urn"] for step in lasting if step["op"] not in ("same", "update", "create")] == []
    (provider,) = [step for step in steps if "pulumi:providers:kubernetes::" in step["urn"]]
    assert (provider["op"], provider["diffReasons"]) == ("update", ["kubeconfig"])
