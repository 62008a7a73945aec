"""docs/how-to.md, followed with its own YAML and commands."""

import json
import re
import shutil
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.merge import merge
from kubewright.operations.cli import plan
from tests.commands.test_projects import run
from tests.lab import Project
from tests.model.samples import ROOT
from tests.proxmox.double import Pve
from tests.proxmox.test_hosts import recorded
from tests.talos.double.factory import Factory

GPU, HOST, IMAGE = "Add a GPU pool", "Replace a host", "Roll a new image"


def blocks(task, language, page="how-to"):
    text = (ROOT / f"docs/{page}.md").read_text().partition(f"\n## {task}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)


def with_keys(config, block):
    """An empty mapping in a block empties the file's, as it would for a reader."""
    edits = yaml.safe_load(block)
    config = merge(config, edits)
    for name, pool in edits.get("kubewright:pools", {}).items():
        if pool.get("nodes") == {}:
            config["kubewright:pools"][name]["nodes"] = {}
    return config


def start(folder, example):
    run(folder.parent, "kubewright", "init", folder, "--example", example, "--stack", "lab").check_returncode()
    return folder / "Pulumi.lab.yaml"


def planned(file, block):
    """Edits the file, and gives the action for each node and add-on."""
    old = shutil.copy(file, file.with_name("old.yaml"))
    file.write_text(yaml.safe_dump({"config": with_keys(yaml.safe_load(file.read_text())["config"], block)}))
    done = CliRunner().invoke(plan.command, [str(file), "--from", str(old), "--json"], catch_exceptions=False)
    return {each.get("node") or each["addon"]: each["action"] for each in json.loads(done.stdout)["changes"]}


def test_a_gpu_pool_touches_no_other_node(tmp_path):
    file = start(tmp_path / "project", "lab")
    run(file.parent, "sh", "-ec", blocks(GPU, "sh")[1]).check_returncode()
    added = ("lab-cuda-1", "nvidia-runtime", "nvidia-device-plugin")
    assert planned(file, *blocks(GPU, "yaml")) == dict.fromkeys(added, "add")


@pytest.mark.parametrize(("way", "action"), [(0, "migrate"), (1, "rebuild")])
def test_a_replaced_host_moves_its_own_nodes_only(tmp_path, way, action):
    assert planned(start(tmp_path / "project", "lab"), blocks(HOST, "yaml")[way]) == {"lab-control-3": action}


def test_a_new_image_rebuilds_each_node_once(tmp_path):
    file = start(tmp_path / "project", "proxmox-kubeadm")
    first, rest = (
        {name for name, action in planned(file, block).items() if action == "rebuild"}
        for block in blocks(IMAGE, "yaml")
    )
    assert (first, rest) == ({"lab-work-1"}, {"lab-control-1", "lab-control-2", "lab-control-3", "lab-work-2"})


@pytest.fixture
def pve(lab, tmp_path):
    with Pve(tmp_path / "pve", hosts=("pve1", "pve2", "pve3", "pve4")) as double, Factory(tmp_path) as factory:
        double.factory = factory
        yield double


def project_of(pve, file):
    """Without add-ons, as nothing runs in these VMs."""
    project = Project(file.parent, file, stack="lab")
    pve.connect(project)
    if "talos" in project.config["cluster"]:
        project.set("cluster.talos.factory", pve.factory.url)
    project.config.pop("addons", None)
    project.config["network"].pop("loadBalancers")
    project.set("network.cni", "none")
    return project


def running(pve, folder, example):
    project = project_of(pve, start(folder, example))
    project.up_without_steps(deeds=True)
    return project


def edit(project, block):
    config = with_keys({f"kubewright:{key}": value for key, value in project.config.items()}, block)
    project.config = {key.removeprefix("kubewright:"): value for key, value in config.items() if "addons" not in key}


def machines(pve):
    return {vm.config["name"]: (vm.host, vm.config["smbios1"]) for vm in pve.vms.values()}


def changed(pve, project, block):
    """The host of each machine that the edit makes."""
    before = machines(pve)
    edit(project, block)
    project.up_without_steps(deeds=True)
    return {name: now[0] for name, now in machines(pve).items() if now != before.get(name)}


@pytest.mark.slow
def test_a_gpu_pool_on_the_engine(pve, tmp_path):
    project = running(pve, tmp_path / "project", "lab")
    run(project.folder, "sh", "-ec", blocks(GPU, "sh")[1]).check_returncode()
    edit(project, *blocks(GPU, "yaml"))
    assert "mapping" in project.kubewright("doctor", check=False).stdout
    pve.mappings["gpu"] = ["pve2"]
    project.kubewright("doctor")
    assert changed(pve, project, *blocks(GPU, "yaml")) == {"lab-cuda-1": "pve2"}
    assert [vm.config["name"] for vm in pve.vms.values() if "mapping=gpu" in vm.config.get("hostpci0", "")] == [
        "lab-cuda-1"
    ]
    project.assert_no_changes(refresh=True)


@pytest.mark.slow
@pytest.mark.parametrize("dead", [False, True])
def test_a_host_is_replaced_on_the_engine(pve, tmp_path, dead):
    project, edits = running(pve, tmp_path / "project", "lab"), blocks(HOST, "yaml")
    if dead:
        pve.switch_off("pve3")
        assert changed(pve, project, edits[1]) == {"lab-control-3": "pve4"}
        (left,) = [vm.id for vm in pve.vms.values() if vm.host == "pve3"]
        assert f"came back: {left}" in project.kubewright("doctor").stdout
        del pve.vms[left]
    else:
        assert changed(pve, project, edits[0]) == {}
        steps = recorded(project)
        steps.migrate(steps.plan.node("lab-control-3"))
        pve.switch_off("pve3")
    assert changed(pve, project, edits[2]) == {}
    assert recorded(project).plan.node("lab-control-3").host == machines(pve)["lab-control-3"][0] == "pve4"
    project.assert_no_changes()


@pytest.mark.slow
def test_an_image_is_rolled_on_the_engine(pve, tmp_path):
    project, (first, rest) = running(pve, tmp_path / "project", "proxmox-kubeadm"), blocks(IMAGE, "yaml")
    old = set(pve.volumes("import"))
    assert set(changed(pve, project, first)) == {"lab-work-1"}
    assert set(changed(pve, project, rest)) == set(machines(pve)) - {"lab-work-1"}
    project.kubewright("images", "prune", "--yes")
    assert pve.volumes("import") and not old & set(pve.volumes("import"))
    project.assert_no_changes(refresh=True)


@pytest.mark.slow
def test_one_who_moves_in_keeps_the_old_authorities(pve, tmp_path):
    run(tmp_path, "sh", "-ec", blocks("Move from talhelper or OpenTofu", "sh")[0]).check_returncode()
    project = project_of(pve, tmp_path / "clusters/Pulumi.lab.yaml")
    subprocess.run(["talosctl", "gen", "secrets", "-o", tmp_path / "secrets.yaml"], check=True, capture_output=True)
    secrets = (tmp_path / "secrets.yaml").read_text()
    project.pulumi("config", "set", "--secret", "kubewright:identity", stdin=secrets)
    project.up_without_steps(deeds=True)
    (context,) = yaml.safe_load(project.outputs()["talosconfig"])["contexts"].values()
    assert context["ca"] == yaml.safe_load(secrets)["certs"]["os"]["crt"]
    assert sorted(machines(pve)) == ["alder", "birch", "cedar"]
    project.assert_no_changes()


@pytest.mark.slow
def test_a_member_of_the_team_gets_the_same_cluster_from_a_clone(pve, tmp_path):
    project = running(pve, tmp_path / "mine", "homelab")
    (store := tmp_path / "shared").mkdir()
    url = f"file://{store}?metadata=skip"
    (move,) = blocks("Shared state stores", "sh", page="ci")
    run(project.folder, "sh", "-ec", re.sub(r"s3://[^']+", url, move), **project.env).check_returncode()
    with (project.folder / "Pulumi.yaml").open("a") as file:
        file.write(f"backend: {{url: '{url}'}}\n")
    shutil.rmtree(project.state)
    commit = "git init . && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    run(project.folder, "sh", "-ec", f"{commit} && git clone . ../theirs").check_returncode()

    theirs = {name: project.env[name] for name in ("PULUMI_CONFIG_PASSPHRASE", "PROXMOX_VE_API_TOKEN")}
    (script,) = blocks("Share a stack with a team", "sh")
    # Set-up would download the released Proxmox plugin. The lab has the tools, which leaves choosing the stack.
    script = re.sub(r".*kubewright setup.*", "pulumi stack select lab", script)
    done = run(tmp_path / "theirs", "bash", "-ec", script, **theirs)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "https://192.0.2.30:6443" in (tmp_path / "theirs/.kubewright/lab.kubeconfig").read_text()
