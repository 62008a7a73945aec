"""`VmPool` alone, on the real engine."""

import re
import subprocess

import pytest

from tests.lab import Project
from tests.model.samples import ROOT
from tests.proxmox.double import SECRET, TOKEN, Pve

EXAMPLE = (ROOT / "stacks/examples/components/vm_pool.py").read_text()
SECOND = """
from dataclasses import replace

import pulumi_tls as tls

key = tls.PrivateKey("key", algorithm="ED25519")
db = VmPool("db", replace(args, count=1, EDITS), pulumi.ResourceOptions(parent=web))
pulumi.export("db", db.nodes)
"""
LATE = 'ssh_keys=[key.public_key_openssh], cloud_init={"password": pulumi.Output.secret("hunter2")}'


@pytest.fixture
def pve(lab, tmp_path):
    with Pve(tmp_path / "pve") as double:
        yield double


def on_proxmox(pve, folder, program):
    project = Project(folder, {"proxmox": {"hosts": ["pve1"], "datastore": "local-zfs"}}, program=program)
    pve.connect(project)
    return project


def write(project, program):
    (project.folder / "__main__.py").write_text(program)


@pytest.mark.slow
def test_the_example_makes_vms_on_proxmox(pve, tmp_path):
    project = on_proxmox(pve, tmp_path / "project", EXAMPLE)
    project.up_without_steps()
    outputs = project.outputs()
    assert [(node["name"], node["address"], node["vmId"]) for node in outputs["nodes"]] == [
        (f"dev-web-vm-{n}", f"10.213.9.1{n}", pve.vm(f"dev-web-vm-{n}").id) for n in (1, 2)
    ]
    assert re.fullmatch(r"(10\.213\.9\.1[12] ssh-ed25519 \S+\n){2}", outputs["knownHosts"])
    (key := tmp_path / "key").touch(0o600)
    key.write_text(outputs["sshKey"])
    assert subprocess.check_output(["ssh-keygen", "-y", "-f", key], text=True).startswith("ssh-ed25519 ")
    assert "OPENSSH PRIVATE KEY" not in project.state_text() + project.log
    project.assert_no_changes()


def test_the_docs_show_the_example():
    assert EXAMPLE.partition("\n\n")[2] in (ROOT / "docs/components.md").read_text()


@pytest.mark.slow
def test_two_pools_keep_apart_and_take_outputs(pve, tmp_path):
    program = EXAMPLE + SECOND.replace("EDITS", f'first_address="10.213.9.21", {LATE}')
    project = on_proxmox(pve, tmp_path / "project", program)
    del project.env["PROXMOX_VE_API_TOKEN"]
    project.set_secret("proxmoxToken", TOKEN)
    assert " dev-db-vm-1 create" in project.preview().stdout  # while the key is unknown
    project.up_without_steps()
    assert sorted(vm.name for vm in pve.vms.values()) == ["dev-db-vm-1", "dev-web-vm-1", "dev-web-vm-2"]
    project.assert_no_changes()
    assert not re.search(f"hunter2|{SECRET}|known after up", project.state_text() + project.log)
    assert "dev-db-vm-1" in project.kubewright("inventory", "--cluster", "db").stdout
    assert "dev-db-vm-1" not in project.kubewright("inventory", "--cluster", "dev-web").stdout

    write(project, program.replace('"1Gi"', '"2Gi"'))
    shown = project.preview().stdout
    assert len(re.findall(r"restart +dev-(web|db)-vm-\d +memory", shown)) == 3
    assert "replace" not in shown
    write(project, program.replace('"10Gi"', '"9Gi"'))
    assert "VmPool web: disk: 9Gi is smaller" in project.preview(check=False).stdout
    write(project, program)
    project.destroy()
    assert pve.vms == {}


@pytest.mark.slow
def test_a_strangers_vm_is_not_taken(pve, tmp_path):
    program = EXAMPLE.replace("count=2,", 'count=1, pool={"firstVmId": 811},')
    project = on_proxmox(pve, tmp_path / "project", program)
    pve.add_stranger(811, "mail")
    assert "taken by VM 811" in project.up("--skip-preview", check=False).stdout
    project.destroy()
    assert [vm.name for vm in pve.vms.values()] == ["mail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ('memory="much"', "VmPool db: memory: much "),
        ("cpu=key.id.apply(len)", "VmPool db: cpu: is not known until `up`"),
        ('name=pulumi.Output.secret("db")', "VmPool db: name: is secret"),
        ('pool={"count": 2}', "VmPool db: pool.count: is the argument count"),
        ('pool={"host": "pve1"}', "VmPool db: pool.host: unknown key"),
        ("cpu=2", "VmPool db: first_address: web has the address 10.213.9.11 too"),
        ('first_address="10.213.9.21"', "VmPool db: network.subnet: 10.213.9.0/24 overlaps that of web"),
    ],
)
def test_a_bad_argument_is_named(lab, tmp_path, edits, message):
    shown = Project(tmp_path, {}, program=EXAMPLE + SECOND.replace("EDITS", edits)).preview(check=False)
    assert shown.returncode and message in shown.stdout
    assert "Traceback" not in shown.stdout


@pytest.mark.slow
def test_a_vm_that_has_gone_comes_back_with_another_mark(pve, tmp_path):
    """The old VM's ownership check runs last, and has no stack file to find the state by."""
    project = on_proxmox(pve, tmp_path / "project", EXAMPLE)
    project.config["settings"] = project.config.pop("proxmox")
    program = EXAMPLE.replace('"proxmox"', '"settings"')
    write(project, program)
    project.up_without_steps()
    pve.delete("dev-web-vm-2")
    rebuilt = 'args.pool = {"nodes": {"dev-web-vm-2": {"generation": 2}}}\nweb = VmPool('
    write(project, program.replace("web = VmPool(", rebuilt))
    project.pulumi("refresh", "--yes", "--skip-preview")
    project.up_without_steps(deeds=True)
    assert pve.vm("dev-web-vm-2").running
    project.assert_no_changes()
