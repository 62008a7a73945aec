import json
import re

import pytest

from tests.lab import Project
from tests.proxmox.double import SECRET, TOKEN, Pve
from tests.talos.jobs import ROOT


@pytest.fixture
def pve(lab, tmp_path):
    with Pve(tmp_path / "pve") as double:
        yield double


@pytest.fixture
def project(pve, tmp_path):
    project = Project(tmp_path / "project", ROOT / "Pulumi.lab.yaml", stack="lab")
    pve.connect(project)
    return project


@pytest.mark.slow
def test_five_planted_faults_show_in_one_run_each_with_its_fix_and_stop_up(pve, project):
    del project.env["PROXMOX_VE_API_TOKEN"]
    project.set_secret("proxmoxToken", TOKEN)
    clean = json.loads(project.kubewright("doctor", "--json").stdout)
    assert (clean["ok"], clean["findings"], clean["tools"]["talosctl"]) == (True, [], "1.12.6")

    pve.revoke("VM.Config.CPU")
    pve.storages["local"].content.remove("import")
    pve.hosts["pve2"].bridges = ("vmbr1",)
    pve.add_stranger(811, "mail")
    project.set("pools.control.firstVmId", 811)
    project.set("pools.work.devices", [{"mapping": "gpu"}])
    project.set("pools.control.hosts", ["pve1", "pve2"])
    done = project.kubewright("doctor", check=False)
    faults = ["lacks VM.Config.CPU", "not allow `import`", "no bridge vmbr0", "no PCI mapping gpu", "taken by VM 811"]
    errors = re.findall(r"^error: (.*)\n  fix: \w", done.stdout, re.MULTILINE)
    assert sorted(fault for error in errors for fault in faults if fault in error) == sorted(faults), done.stdout
    assert re.findall("^warning: .*", done.stdout, re.MULTILINE) == [
        "warning: pve1 holds 2 of 3 control planes, so etcd loses its quorum when that host fails"
    ]
    assert done.returncode == 1

    project.unset("addons")
    project.set("network", project.config["network"] | {"cni": "none", "loadBalancers": []})
    stopped = project.up("--skip-preview", check=False)
    assert stopped.returncode and all(fault in stopped.stdout for fault in faults)
    assert {request.method for request in pve.requests} == {"GET"}
    assert SECRET not in project.log


def test_bad_config_a_wrong_token_and_a_missing_pulumi_are_findings(project):
    project.env["PROXMOX_VE_API_TOKEN"] = TOKEN[:-1] + "0"
    assert re.search(r"error: .*token.*\n  fix: ", project.kubewright("doctor", check=False).stdout)
    project.set("pools.work.memroy", "4Gi")
    project.env["PATH"] = project.env["PATH"].split(":")[0]
    done = project.kubewright("doctor", "--stack=lab", check=False)
    assert done.returncode == 1
    assert "error: pulumi is not on PATH" in done.stdout
    assert re.search(r"error: pools.work.memroy: .*\n  fix: did you mean memory", done.stdout)


@pytest.mark.parametrize(("key", "named"), [("proxmoxToken", "the Proxmox API token"), ("csiToken", "csiToken:")])
def test_a_token_that_is_given_in_parts_is_named_and_not_shown(project, key, named):
    project.set(key, {"id": "kubewright@pve!csi", "secret": "s3cret"})
    done = project.kubewright("doctor", check=False)
    assert done.returncode == 1
    assert f"error: {named} is not of the form USER@REALM!NAME=SECRET" in done.stdout
    assert "s3cret" not in done.stdout


@pytest.mark.parametrize("arguments", [["status"], ["ssh", "work-1"], ["inventory"], ["backup"], ["kubeconfig"]])
def test_a_stack_with_no_cluster_gets_one_plain_line(project, arguments):
    done = project.kubewright(*arguments, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"the stack (lab )?has no .*`pulumi up`.*\n", done.stdout)
