"""`kubewright plan --from`, where two files cannot tell what the stack has."""

import json

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.charts import BUILT_IN
from kubewright.operations.cli.plan import command
from tests.model.samples import KUBE_PROXY, config

HELD = {"rollout.hold": ["lab-work-1", "lab-work-2"]}
RELEASED = {"rollout.hold": "lab-work-2"}
DISK = {"pools.work.disks.data": {"size": "100Gi"}}


@pytest.fixture
def compare(tmp_path):
    def compare(old, new, *flags):
        for name, edits in (("old.yaml", old), ("new.yaml", new)):
            (tmp_path / name).write_text(yaml.safe_dump({"config": config(edits)}))
        earlier = [] if old is None else ["--from", str(tmp_path / "old.yaml")]
        output = CliRunner().invoke(command, [str(tmp_path / "new.yaml"), *earlier, *(flags or ["--json"])]).stdout
        return output if flags else json.loads(output)

    return compare


@pytest.mark.parametrize(
    ("both", "loss"), [({}, False), (DISK, True), ({"rollout.allowDataLoss": "lab-work-1"}, True)], ids=str
)
def test_a_released_node_may_be_rebuilt(compare, both, loss):
    result = compare(both | HELD, both | RELEASED)
    (change,) = result["changes"]
    assert change.pop("reason").startswith("released from rollout.hold, so edits made meanwhile may update, restart,")
    assert change == {"node": "lab-work-1", "wave": 1, "action": "rebuild", "dataLoss": loss}
    assert "refusals" not in result


def test_text_and_markdown_say_that_it_is_not_certain(compare):
    text = compare(DISK | HELD, DISK | RELEASED, "--")
    assert "(1 may rebuild):\n  rebuild  lab-work-1  POSSIBLE DATA LOSS: released from rollout.hold" in text
    lines = compare(DISK | HELD, DISK | RELEASED, "--markdown").splitlines()
    assert lines[0] == "Changes, in order: 1 may rebuild. **Data may be lost.**"
    assert lines[-1].startswith("| may rebuild | ` lab-work-1 ` |") and lines[-1].endswith("| **possible** |")


def test_an_edit_beside_the_release_does_not_hide_the_rebuild(compare):
    found = compare(HELD, RELEASED | {"profiles.small.cpu": 4})["changes"]
    assert [change["action"] for change in found] == ["restart", "restart", "restart", "rebuild"]
    assert found[-1]["reason"].startswith("cpu 2 -> 4; released from rollout.hold")


def test_releasing_several_is_not_refused_on_a_guess_and_a_removed_one_is_just_removed(compare):
    assert "refusals" not in compare(HELD, {})
    found = compare(HELD, {"pools.work.count": 1})["changes"]
    assert [(each["node"], each["action"]) for each in found] == [("lab-work-1", "rebuild"), ("lab-work-2", "remove")]


@pytest.mark.parametrize("old", [{}, {"addons.cilium.version": "1.19.6"}], ids=["never pinned", "pin removed"])
def test_a_file_without_a_version_changes_none(compare, old):
    assert compare(old, {"rollout.batch": 2})["changes"] == []


@pytest.mark.parametrize("version", ["1.20.0", BUILT_IN["cilium"].default])
def test_a_first_pin_may_be_an_upgrade_even_to_the_default(compare, version):
    (change,) = compare({}, {"addons.cilium.version": version})["changes"]
    assert (change["addon"], change["action"]) == ("cilium", "upgrade")
    assert change["reason"].startswith(f"version {version}, unless the stack has it already")


def test_a_first_pin_is_refused_only_if_it_skips_from_every_default(compare, monkeypatch):
    assert "skips a minor" in compare({}, {"addons.cilium.version": "1.22.0"})["refusals"][0]
    assert "skips a minor" in compare({}, {"addons.cilium.version": "1.18.0"})["refusals"][0]
    monkeypatch.setitem(BUILT_IN, "cilium", BUILT_IN["cilium"]._replace(first_default="1.17.0"))
    assert "refusals" not in compare({}, {"addons.cilium.version": "1.18.0"})


def test_a_mistake_is_refused_in_a_new_file_and_not_in_one_that_had_it(compare):
    mistake = KUBE_PROXY | {"addons.cilium.gatewayApi": True}
    assert "cannot serve the Gateway API" in compare(None, mistake)["refusals"][0]
    assert "refusals" not in compare(mistake, mistake | {"pools.work.count": 3})
