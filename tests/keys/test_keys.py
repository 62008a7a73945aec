"""Nothing is accepted and ignored: an edit of any key reaches something, is refused, or is announced."""

import pytest

from kubewright.model import files
from kubewright.operations.distributions import linux_settings
from kubewright.tools.project_files import OnDisk
from tests.keys.cases import CASES
from tests.keys.walk import ANNOUNCED, IGNORED, REACHES, REFUSED, STACKS, Case, keys, outcome, split
from tests.steps.conftest import simulated  # noqa: F401
from tests.talos.jobs import identity

CRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.org}}"
KEYS = keys()


@pytest.fixture(autouse=True)
def _project(simulated, tmp_path):  # noqa: F811
    (tmp_path / "ca.pem").write_text(identity().kubernetes.certificate)
    (tmp_path / "crds.yaml").write_text(CRD)
    with files.reading(OnDisk(tmp_path)):
        yield


@pytest.mark.parametrize("key", KEYS)
def test_an_edit_is_not_ignored(key):
    name = split(key)[1]
    assert name in CASES, f"{key} has no case; add an edit of it to tests/keys/cases.py"
    case = CASES[name]
    found = {stack: outcome(stack, key, case) for stack in STACKS}
    ignoring = [stack for stack in found if found[stack] == IGNORED]
    assert not ignoring, f"{key} is accepted and ignored on {', '.join(ignoring)}"
    # Or a case with a bad value would pass.
    assert (set(found.values()) == {REFUSED}) == case.fixed, found


@pytest.mark.parametrize(
    ("key", "case"),
    [
        pytest.param("cluster.cloudInit", Case({"runcmd": ["true"]}), id="runcmd"),
        pytest.param("cluster.cloudInit", Case({}, {"cluster.cloudInit.packages": ["jq"]}), id="packages"),
        pytest.param("libvirt.virtualization", Case("auto", {"libvirt.virtualization": "kvm"}), id="auto"),
        pytest.param("pools.NAME.hosts", Case(["pve1", "pve2"], {"pools.NAME.hosts": ["pve1"]}), id="hosts"),
        pytest.param("pools.NAME.nodes.NAME.host", Case(None, {"pools.NAME.nodes.NAME.host": "pve2"}), id="pin"),
    ],
)
def test_an_edit_that_no_machine_follows_is_announced(key, case):
    assert {outcome(stack, key, case) for stack in STACKS} - {REFUSED} == {ANNOUNCED}


@pytest.mark.parametrize(
    "edit",
    [
        {"timezone": "Europe/Paris"},
        {"packages": ["jq"]},
        {"write_files": [{"path": "/etc/a", "content": "a"}]},
        {"users": ["default", {"name": "ann"}]},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_what_is_safe_to_apply_again_is_not_just_announced(edit):
    assert {outcome(stack, "cluster.cloudInit", Case(edit)) for stack in STACKS if "talos" not in stack} == {REACHES}


def test_every_case_is_of_a_key():
    assert set(CASES) <= {split(key)[1] for key in KEYS}


@pytest.mark.parametrize("stack", STACKS)
def test_an_edit_that_nothing_reads_is_found(stack):
    assert outcome(stack, "profiles.unused.cpu", Case(4)) == IGNORED
    assert outcome(stack, "rollout.batch", Case(2)) == IGNORED  # it is in the Plan, and no node gets it


def test_an_update_that_is_only_planned_is_found(monkeypatch):
    monkeypatch.setattr(linux_settings, "name_servers", lambda plan, node: linux_settings.hostname(node))
    assert outcome("libvirt-kubeadm", "network.dns", CASES["network.dns"]) == IGNORED
