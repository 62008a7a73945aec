"""The machine config components on the real engine, judged by the real talosctl and kubeadm."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from kubewright.model.history import read_history
from kubewright.operations.distributions.talos.machine_config import render
from kubewright.tools import node_image
from tests.lab import Project, tools
from tests.proxmox.bench import LINUX, TALOS, URL, edited
from tests.proxmox.double import Pve

ROOT = Path(__file__).parents[2]
NODES = ["lab-control-1", "lab-work-1", "lab-work-2"]


@pytest.fixture(autouse=True)
def _tools(lab, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"], prepend=":")


@pytest.fixture
def pve(tmp_path):
    with Pve(tmp_path / "pve") as double:
        yield double


def example(name):
    return (ROOT / f"stacks/examples/components/{name}_machine_config.py").read_text()


def validate(text, folder, *command):
    (file := folder / "config.yaml").write_text(text)
    done = subprocess.run([*command, "--config", file], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "unknown field" not in done.stderr, done.stderr


def talosctl_accepts(text, folder):
    validate(text, folder, "talosctl", "validate", "--strict", "--mode=metal")


def shown_changes(project):
    """By the name of each config that changes: the lines of its diff that begin with + or -."""
    found = {}
    for block in re.split(r"\n(?= *[-+~]+ ?\S+:\S+: \()", project.preview("--diff").stdout):
        if name := re.search(r"PoolConfig::(\S+)\]", block):
            found[name[1]] = [" ".join(line.split()) for line in re.findall(r"^ *[-+] .*", block, re.M)]
    return found


def cluster_on(pve, folder, config):
    project = Project(
        folder / "project", edited(config, {"network.cni": "none", "cluster.image.url": URL}), stack="lab"
    )
    pve.connect(project)
    return project


def history(project):
    return read_history(
        json.loads(project.pulumi("stack", "export", "--show-secrets").stdout)["deployment"]["resources"]
    )


@pytest.mark.parametrize("name", ["talos", "kubeadm"])
def test_the_docs_show_the_example(name):
    assert example(name).split("\n\n", 1)[1] in (ROOT / "docs/machine-config.md").read_text()


@pytest.mark.slow
def test_the_talos_example(tmp_path):
    project = Project(tmp_path / "project", {}, program=example("talos"))
    project.up("--skip-preview")
    outputs = project.outputs()
    assert list(outputs["configs"]) == NODES
    authority = yaml.safe_load(outputs["talosconfig"])["contexts"]["lab"]["ca"]
    for name, text in outputs["configs"].items():
        talosctl_accepts(text, tmp_path)
        machine = next(yaml.safe_load_all(text))["machine"]
        assert (machine["ca"]["crt"], machine["install"]["disk"]) == (authority, "/dev/sda")
        assert f"hostname: {name}\n" in text and outputs["nodes"][name]["mac"].lower() in text
        assert machine["token"] not in project.state_text() + project.log
    assert "52:54:00:12:34:56" in outputs["configs"]["lab-work-1"]
    project.assert_no_changes()


@pytest.mark.slow
def test_the_kubeadm_example(tmp_path):
    project = Project(tmp_path / "project", {}, program=example("kubeadm"))
    project.up("--skip-preview")
    outputs = project.outputs()
    for text in outputs["configs"].values():
        validate(text, tmp_path, node_image.binary("kubeadm", "1.34.3"), "config", "validate")
    first, _, last = (next(yaml.safe_load_all(outputs["configs"][name])) for name in NODES)
    token = first["bootstrapTokens"][0]["token"]
    assert last["discovery"]["bootstrapToken"]["token"] == token
    assert {"name": "node-labels", "value": "tier=batch"} in last["nodeRegistration"]["kubeletExtraArgs"]
    assert ["PRIVATE KEY" in outputs["cloudConfigs"][name] for name in NODES] == [True, False, False]
    seed = yaml.safe_load(outputs["cloudConfigs"]["lab-work-2"])
    (file,) = seed["write_files"]
    assert (file["content"], seed["timezone"]) == (outputs["configs"]["lab-work-2"], "UTC")
    assert seed["runcmd"] == [["kubeadm", "join", "--config", file["path"]]]
    assert token not in project.state_text() + project.log
    project.assert_no_changes()


@pytest.mark.slow
def test_alone_it_takes_secret_and_unknown_outputs(tmp_path):
    made = 'import pulumi_tls\nkey = pulumi_tls.PrivateKey("key", algorithm="ED25519")\n'
    patch = '{"env": {"A": pulumi.Output.secret("hunter2"), "B": key.public_key_fingerprint_md5, "C": "clear"}}'
    program = made + example("talos").replace('{"install": {"disk": "/dev/sda"}}', patch)
    project = Project(tmp_path / "project", {}, program=program)
    project.up("--diff")
    environment = next(yaml.safe_load_all(project.outputs()["configs"]["lab-work-2"]))["machine"]["env"]
    assert environment["A"] == "hunter2" and re.fullmatch(r"[0-9a-f:]{47}", environment["B"])
    assert "hunter2" not in project.state_text() + project.log
    assert "C: clear" in project.state_text()
    project.assert_no_changes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"count": 1,', '"count": 1, "cpu": 4,', "pools.control.cpu: is no setting of a machine config"),
        ('"count": 1,', '"count": 1, "labels": {"k8s.io/a": "b"},', "a node may not give itself k8s.io/a"),
        ('"install"', '"instal"', "pools.control: talosctl refuses the machine config"),
    ],
)
def test_alone_it_refuses_what_would_have_no_effect(tmp_path, old, new, message):
    project = Project(tmp_path / "project", {}, program=example("talos").replace(old, new))
    done = project.up("--skip-preview", check=False)
    assert done.returncode and message in done.stdout and "Traceback" not in done.stdout


@pytest.mark.slow
def test_a_talos_clusters_diff_shows_lines_once_and_no_secret(pve, tmp_path):
    patches = [{"machine": {"sysctls": {"vm.nr_hugepages": "1024"}, "env": {"A": "b"}}}]
    project = cluster_on(pve, tmp_path, edited(TALOS, {"pools.work.talos": {"patches": patches}}))
    secret = 'kubewright:pools.work.talos.patches[0].machine.env["PASSWORD"]'
    project.pulumi("config", "set", "--secret", "--path", secret, stdin="hunter2")
    project.up_without_steps()
    job = history(project).job
    assert [template.nodes for template in job.configs] == [(NODES[0],), tuple(NODES[1:])]

    file = project.stack_file.name
    real = project.kubewright("render", file, "--node", NODES[2], "--stack", "lab", "--show-secrets").stdout
    talosctl_accepts(real, tmp_path)
    assert real == render(job, job.plan.node(NODES[2])).text and "PASSWORD: hunter2" in real

    (broken := project.folder / ".broken/talosctl").parent.mkdir()
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    project.env["PATH"] = f"{broken.parent}:{project.env['PATH']}"
    program = (main := project.folder / "__main__.py").read_text()
    next_release = "from kubewright.operations.distributions.talos import settings\nsettings.KUBEPRISM_PORT += 1\n"
    main.write_text(next_release + program)
    project.assert_no_changes()
    main.write_text(program)
    broken.unlink()

    seen = len(project.log)  # `render` has printed the secret, as it was asked to
    project.pulumi("config", "set", "--secret", "--path", secret, stdin="hunter3")
    project.config["pools"]["work"]["talos"]["patches"][0]["machine"]["sysctls"]["vm.nr_hugepages"] = "2048"
    assert shown_changes(project) == {"cluster-work": ["- vm.nr_hugepages: '1024'", "+ vm.nr_hugepages: '2048'"]}
    assert "hunter" not in project.state_text() + project.log[seen:]


@pytest.mark.slow
def test_a_preview_names_the_patch_that_talosctl_refuses(pve, tmp_path):
    project = cluster_on(pve, tmp_path, edited(TALOS, {"pools.work.talos": {"patches": [{"debug": True}]}}))
    secret = "kubewright:pools.work.talos.patches[1].machine.sysctl.a"
    project.pulumi("config", "set", "--secret", "--path", secret, stdin="hunter2")
    said = project.preview(check=False)
    assert said.returncode and "pools.work.talos.patches[1]: talosctl refuses it: machine.sysctl " in said.stdout
    assert "hunter2" not in said.stdout and "Traceback" not in said.stdout


@pytest.mark.slow
def test_secrets_stay_masked_in_a_whole_patch_in_a_held_node_and_without_the_stack_file(pve, tmp_path):
    project = cluster_on(pve, tmp_path, TALOS)
    patch = "kubewright:cluster.talos.patches[0]"
    project.pulumi("config", "set", "--secret", "--path", patch, stdin="machine: {env: {hunter1: hunter2}}")
    project.up_without_steps()
    project.set("rollout.hold", [NODES[2]])
    project.pulumi("config", "set", "--secret", "--path", patch, stdin="machine: {env: {hunter3: hunter4}}")
    assert set(shown_changes(project)) == {"cluster-control", "cluster-work", "cluster-work/lab-work-2"}
    project.up_without_steps()
    project.assert_no_changes()
    masked = project.kubewright("render", project.stack_file.name, "--node", NODES[2], "--stack", "lab").stdout
    assert f"hostname: {NODES[2]}" in masked

    elsewhere = project.stack_file.rename(tmp_path / "elsewhere.yaml")
    command = ["pulumi", "preview", "--diff", "--non-interactive", "--config-file", elsewhere]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True, check=True)
    assert "PoolConfig" in done.stdout
    assert "hunter" not in project.state_text() + project.log + done.stdout


@pytest.mark.slow
def test_a_kubeadm_clusters_diff_and_render(pve, tmp_path):
    project = cluster_on(pve, tmp_path, edited(LINUX, {"cluster.cloudInit": {"timezone": "UTC"}}))
    project.set_secret("cluster.cloudInit.password", "hunter2")
    project.up_without_steps()
    project.assert_no_changes()
    project.set("cluster.cloudInit.timezone", "Europe/Oslo")
    project.set("pools.work.labels", {"tier": "batch"})
    topology = "topology.kubernetes.io/region=lab,topology.kubernetes.io/zone=<zone>"
    zone = ["- timezone: UTC", "+ timezone: Europe/Oslo"]
    assert shown_changes(project) == {
        "cluster-control": zone,
        "cluster-work": [f"- node-labels: {topology}", f"+ node-labels: tier=batch,{topology}", *zone],
    }
    assert "hunter2" not in project.state_text() + project.log
    real = project.kubewright("render", project.stack_file.name, "--node", NODES[1], "-s", "lab", "--show-secrets")
    *_, seed = yaml.safe_load_all(real.stdout)
    assert seed["password"] == "hunter2" and "PRIVATE KEY" in seed["ssh_keys"]["ed25519_private"]
