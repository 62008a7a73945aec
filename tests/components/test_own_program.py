"""`Cluster` in a user's own program, with no stack file, on the real engine and the Proxmox double."""

import base64
import hashlib
import json
import re

import pytest
import yaml

from kubewright.operations.clients.certificates import throwaway_authority
from kubewright.operations.recovery import backup_file
from tests.addons import charts
from tests.lab import Project
from tests.model.samples import ROOT
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import SECRET, TOKEN, Pve

PROGRAM = """
import json, os
import pulumi, pulumi_tls as tls
from kubewright.stacks import Cluster

for name, config in json.load(open("clusters.json")).items():
    config["proxmoxToken"] = pulumi.Output.secret(os.environ["MY_TOKEN"])
    EDIT
    pulumi.export(name, Cluster(name, config).kubeconfig)
"""
AUTHORITY = throwaway_authority()
IDENTITY = {"ca.crt": AUTHORITY.certificate, "ca.key": AUTHORITY.key}
EAST = edited(LINUX, {"cluster.name": "east", "pools.work.count": 0})
WEST = edited(
    EAST,
    {"cluster.name": "west", "network.vip": "192.0.2.30", "pools.control.firstAddress": "192.0.2.31"}
    | {"pools.control.firstVmId": 831, "identity": IDENTITY},
)


class Program(Project):
    def __init__(self, folder, pve, edit="", **clusters):
        super().__init__(folder, {}, program=PROGRAM.replace("EDIT", edit))
        self.env |= {"MY_TOKEN": TOKEN, "KUBEWRIGHT_PROXMOX_CA": str(pve.ca_file)}
        self._access = {"proxmox.endpoint": pve.endpoint, "proxmox.caFile": str(pve.ca_file)}
        self.declare(**clusters)

    def declare(self, **clusters):
        configs = {name: edited(config, self._access) for name, config in clusters.items()}
        (self.folder / "clusters.json").write_text(json.dumps(configs))

    def refused(self, *arguments):
        done = self.kubewright(*arguments, check=False)
        assert done.returncode == 1 and "Traceback" not in done.stdout, done.stdout
        return done.stdout


@pytest.fixture(scope="module")
def pve(lab, tmp_path_factory):
    with Pve(tmp_path_factory.mktemp("pve")) as double:
        yield double


@pytest.fixture(scope="module")
def two(pve, tmp_path_factory):
    project = Program(tmp_path_factory.mktemp("two"), pve, a=EAST, b=WEST)
    project.up_without_steps()
    return project


def test_two_clusters_take_a_token_and_an_identity_without_their_namespace(pve, two):
    assert sorted(vm.name for vm in pve.vms.values()) == ["east-control-1", "west-control-1"]
    two.assert_no_changes()
    assert SECRET not in two.state_text() + two.log
    assert AUTHORITY.key.splitlines()[1] not in two.state_text() + two.log
    assert "several clusters or pools (a, b); choose one with --cluster NAME" in two.refused("kubeconfig")
    kubeconfig = two.kubewright("kubeconfig", "--cluster=b", "-").stdout
    assert kubeconfig == two.outputs()["b"]
    authority = yaml.safe_load(kubeconfig)["clusters"][0]["cluster"]["certificate-authority-data"]
    assert base64.b64decode(authority).decode() == AUTHORITY.certificate


@pytest.mark.slow
def test_each_command_works_on_the_cluster_that_is_named(two):
    for command in (["status"], ["doctor"], ["backup"], ["inventory"], ["ssh", "control-1"], ["images", "prune"]):
        assert "choose one with --cluster NAME" in two.refused(*command)
    assert "c names none of the stack's; it has a, b" in two.refused("status", "--cluster=c")
    assert list(json.loads(two.kubewright("inventory", "--json", "--cluster=west").stdout)["all"]["hosts"]) == [
        "west-control-1"
    ]
    assert two.kubewright("kubeconfig", "--cluster=a").stdout.endswith("/dev-a.kubeconfig\n")
    assert "no unused image" in two.kubewright("images", "prune", "--dry-run", "--cluster=a").stdout
    for name in "ab":
        report = json.loads(two.kubewright("doctor", "--json", f"--cluster={name}").stdout)
        assert "checked as of the last `pulumi up`" in [finding["problem"] for finding in report["findings"]]
    report = json.loads(two.refused("status", "--json", "--cluster=a"))  # nothing runs in the VMs
    assert (report["cluster"], [node["name"] for node in report["nodes"]]) == ("east", ["east-control-1"])
    assert "kubeconfig" in [each["name"] for each in report["certificates"]]


@pytest.mark.slow
def test_a_refresh_that_runs_the_program_tells_them_apart(two):
    shown = two.pulumi("refresh", "--yes", "--skip-preview", "--run-program").stdout
    assert "to add" not in shown
    two.assert_no_changes()


@pytest.mark.slow
def test_a_backup_adopts_both_and_restores_one(pve, two):
    (two.folder / "etcd.db").write_bytes(b"pages" + hashlib.sha256(b"pages").digest())
    two.kubewright("backup", "--cluster=a", "--snapshot=etcd.db")
    (path,) = two.folder.glob("dev-a-*.backup")
    backup = backup_file.read(path, two.env["KUBEWRIGHT_BACKUP_PASSPHRASE"])
    assert backup.job.plan.name == "east"
    before, west = two.outputs(), pve.vm("west-control-1")
    two.lose_state()
    assert "The preview is empty" in two.kubewright("adopt", path).stdout

    assert f"--target '{backup.stored.urn}' --target-dependents" in two.refused("restore", path)
    two.destroy("--target", backup.stored.urn, "--target-dependents")
    assert list(pve.vms.values()) == [west]
    two.declare(a=edited(EAST, {"network.pods": ["10.1.0.0/16"]}), b=WEST)
    assert "the config does not fit the backup: network.pods" in two.refused("restore", path)
    two.declare(a=EAST, b=WEST)
    two.up_without_steps()  # in place of the `up` that the restore runs
    assert (two.outputs(), pve.vm("west-control-1")) == (before, west)
    two.assert_no_changes()


@pytest.mark.slow
def test_one_of_two_leaves_with_its_declaration(pve, two):
    two.declare(b=WEST)
    two.up("--skip-preview")
    assert [vm.name for vm in pve.vms.values()] == ["west-control-1"]
    two.assert_no_changes()
    assert two.kubewright("kubeconfig").stdout.endswith("/dev.kubeconfig\n")
    two.destroy("--run-program")


@pytest.mark.slow
def test_an_identity_that_the_machines_were_made_without_locks_nobody_out(pve, tmp_path):
    project = Program(tmp_path, pve, a=EAST)
    project.up_without_steps()
    project.declare(a=EAST | {"identity": IDENTITY})
    assert "identity: is not used" in project.preview("--expect-no-changes").stdout
    project.destroy()


UNKNOWN = 'tls.PrivateKey("key", algorithm="ED25519").id'
CILIUM = 'config["network"]["cni"] = "cilium"; config["addons"] = '


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "others", "message"),
    [
        ('config["pools"]["work"]["count"] = pulumi.Output.from_input(1)', {}, "pools.work.count: is an Output"),
        ("config = pulumi.Output.from_input(config)", {}, "config: is of type Output"),
        (f'config["identity"] = {UNKNOWN}', {}, "identity: is not known until `up`"),
        (CILIUM + f'{{"cilium": {{"values": {UNKNOWN}}}}}', {}, "addons.cilium.values: is not known until `up`"),
        ('config["kubewright:proxmoxToken"] = "other"', {}, "proxmoxToken: is given both with and without"),
        ('config["csiToken"] = {"secret": "hunter2"}', {}, "csiToken: the value is not text"),
        ('del config["cluster"]["name"]', {"b": WEST}, "cluster.name: dev is also the name of a's machines"),
        ("", {"b": edited(WEST, {"pools.control.firstVmId": 811})}, "pools.control.firstVmId: a has the VM id 811"),
    ],
)
def test_what_cannot_work_is_refused_by_name(pve, tmp_path, edit, others, message):
    shown = Program(tmp_path, pve, edit, a=EAST, **others).preview(check=False)
    assert shown.returncode and message in shown.stdout
    assert "Traceback" not in shown.stdout and "hunter2" not in shown.stdout


@pytest.mark.slow
def test_chart_values_may_be_secret_or_unknown(pve, tmp_path):
    values = f'{{"password": pulumi.Output.secret("hunter2"), "key": {UNKNOWN}}}'
    chart = f'{{"chart": "{ROOT}/tests/addons/small", "values": {values}}}'
    project = Program(tmp_path, pve, f'config["addons"] = {{"charts": {{"small": {chart}}}}}', a=EAST)
    shown = project.preview("--diff").stdout
    assert "::a-small]" in shown and "hunter2" not in shown
    shown = project.preview("--diff", "--show-secrets").stdout
    assert "hunter2" in shown  # in the Plan
    release = shown.partition("Release::a-small]")[2].partition("(create)")[0]
    assert "values" in release and "known after up" not in release  # Helm would check that against a schema


@pytest.mark.slow
def test_the_program_in_the_docs_previews(lab, tmp_path):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/components.md").read_text(), re.DOTALL)[1]
    chart = f'"addons": {{"cilium": {{"chart": "{charts.real_or_small("cilium")}"}}}}, '
    project = Project(tmp_path, {}, program=program.replace('"network":', chart + '"network":'), name="mine")
    project.set_secret("mine:token", TOKEN)
    assert " lab-control-1 create" in project.preview().stdout
