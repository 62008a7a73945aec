"""`valuesFiles` and `manifests`, from the project's files to the Plan, its changes and `render`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model import files
from kubewright.model.addons import order
from kubewright.model.changes import changes, refusals
from kubewright.model.config.values import Sealed
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Plan
from kubewright.operations.cli import render
from kubewright.tools.project_files import OnDisk
from tests.addons import cilium_operator
from tests.model.samples import config, plan

CHART = {"repo": "https://charts.example.org", "version": "1.0.0"}
CRD = cilium_operator.definition("example.org", "v1", "Thing", "things", {})
PASSWORD = "a-users-own-password"


def thing(name, kind="ConfigMap", version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}} | fields


@pytest.fixture(autouse=True)
def write(tmp_path):
    def write(path, *documents):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(documents[0] if isinstance(documents[0], str) else yaml.safe_dump_all(documents))
        return path

    with files.reading(OnDisk(tmp_path)):
        yield write


def mistakes(edits):
    try:
        return refusals(None, plan(edits))
    except ConfigError as error:
        return error.problems


@pytest.mark.parametrize("key", ["cilium", "metricsServer", "volcano", "charts.app"])
def test_values_moved_into_files_change_nothing(write, key):
    given = {f"addons.{key}": CHART if key == "charts.app" else {}}
    inline = plan(given | {f"addons.{key}.values": {"a": {"x": 3, "z": [2]}, "b": None, "c": "no"}})
    names = [write("1.yaml", {"a": {"x": 1, "z": [1]}, "b": 1}), write("2.yaml", "a: {x: 2, z: [2]}\nb:\nc: 'no'")]
    moved = plan(given | {f"addons.{key}.valuesFiles": names, f"addons.{key}.values": {"a": {"x": 3}}}, inline)
    assert moved.model_dump_json() == inline.model_dump_json()


def test_a_values_file_is_read_as_helm_reads_it_and_decides_like_values(write):
    text = "hubble: {enabled: off}\nsince: 2024-01-02\n"
    cilium = plan({"addons.cilium.valuesFiles": [write("v.yaml", text), write("empty.yaml", "# a")]}).addons.cilium
    assert (cilium.hubble, cilium.values["since"]) == (False, "2024-01-02")
    [mistake] = mistakes({"addons.cilium.valuesFiles": write("v.yaml", "ipam: {mode: eni}")})
    assert "ipam.mode" in mistake


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "is not one YAML mapping"),
        ("a: 1\n---\nb: 1", "is not one YAML mapping"),
        ("a: 1\nb: [", "line 3: is not valid YAML"),
        ("a: 1\na: 2", "line 2: a is a duplicate key"),
        ("a: {secure: v1:abc}", "only in the stack file"),
    ],
)
def test_a_bad_values_file_is_named(write, text, message):
    [mistake] = mistakes({"addons.cilium.valuesFiles": [write("v.yaml", text)]})
    assert mistake.startswith("addons.cilium.valuesFiles[0]: v.yaml ") and message in mistake


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1], "is not a Kubernetes object"),
        ({"kind": "Pod", "metadata": {"name": "a"}}, "has no valid `apiVersion`"),
        (thing("a") | {"metadata": {"generateName": "a"}}, "has no valid `metadata.name`"),
        (thing("a", "Kustomization", "kustomize.config.k8s.io/v1beta1"), "is a kustomization"),
        (thing("a", "Secret", sops={}), "is encrypted with SOPS"),
        (thing("a", "Secret", data={"key": PASSWORD}), "data.key is not base64"),
        (thing("a", "Secret", stringData={"key": PASSWORD, "port": 1}), "stringData.port is not text"),
    ],
)
def test_a_bad_object_is_named_and_not_shown(write, document, message):
    write("folder/below/bad.yaml", thing("good"), document)
    [in_file] = mistakes({"addons.manifests.a.files": "folder"})
    assert 'files[0]: folder has the file "folder/below/bad.yaml", which has a document (number 2)' in in_file
    [inline] = mistakes({"addons.manifests.a.inline": [yaml.safe_dump(document)]})
    assert message in in_file and message in inline and PASSWORD not in in_file + inline


ONE = {"inline": [thing("one")]}


@pytest.mark.parametrize(
    ("addons", "message"),
    [
        ({"manifests": {"a": {}}}, "addons.manifests.a: has no object"),
        ({"manifests": {"a": {"files": "gone.yaml"}}}, "addons.manifests.a.files[0]: gone.yaml "),
        ({"manifests": {"a": {"files": "../out.yaml"}}}, "addons.manifests.a.files[0]: ../out.yaml "),
        ({"manifests": {"a": ONE, "b": ONE}}, "ConfigMap one is given here and in addons.manifests.a"),
        ({"manifests": {"a": ONE}, "charts": {"a": CHART}}, "is also the name of a chart"),
        ({"manifests": {"a": ONE | {"privileged": True}}}, "has no effect on the namespace default"),
        ({"manifests": {"cilium": ONE}}, "is a name kept for built-in add-ons"),
        ({"manifests": {"a": ONE | {"stage": "network", "dependsOn": "cilium"}}}, "is installed after the stage"),
        ({"manifests": {"a": ONE | {"dependsOn": "b"}}, "charts": {"b": CHART | {"dependsOn": "a"}}}, "is a circle"),
    ],
)
def test_a_bad_set_gets_one_message(addons, message):
    [mistake] = mistakes({"addons": addons})
    assert message in mistake


def test_another_cni_cannot_stand_beside_flannel():
    [mistake] = mistakes({"network.cni": "flannel", "addons.charts.tigera-operator": CHART})
    assert "clashes with Talos's own Flannel" in mistake


def test_flannel_by_a_patch_may_move_to_the_key_and_no_other_network_may():
    patch = {"cluster.talos.patches": [{"cluster": {"network": {"cni": {"name": "flannel"}}}}]}
    patched, bare = plan({"network.cni": "none"} | patch), plan({"network.cni": "none"})
    assert refusals(patched, plan({"network.cni": "flannel"}, patched)) == []
    assert "network.cni: cannot change" in refusals(bare, plan({"network.cni": "flannel"}, bare))[0]


def test_the_stored_plan_follows_the_files_and_does_not_hold_them(write):
    edits = {"addons.manifests.a.files": "m"}
    claim = thing("data", "PersistentVolumeClaim")
    write("m/a.yaml", CRD, claim, thing("key", "Secret", stringData={"key": PASSWORD}))
    stored = plan(edits).model_dump_json()
    old = Plan.model_validate_json(stored)
    assert PASSWORD not in stored and "openAPIV3Schema" not in stored and plan(edits, old) == old

    listed = {"apiVersion": "v1", "kind": "List", "items": [thing("new")]}
    write("m/a.yaml", thing("key", "Secret", stringData={"key": "another"}), listed)
    [change] = changes(old, plan(edits, old))
    assert (change.addon, change.action, change.data_loss) == ("a", "update", True)
    assert change.reason.startswith("objects (+ConfigMap new, -PersistentVolumeClaim data, ~Secret key), leaves Custom")
    once = {"addons.manifests.a.installOnly": True}
    assert [each.reason for each in changes(old, plan(edits | once, old))] == ["install only"]


def test_a_secret_in_the_file_is_no_change_from_the_clear_one_in_the_state():
    def having(value):
        return plan({"addons.manifests.a.inline": [thing("key", "Secret", data={"key": value})]})

    assert changes(having("YQ=="), having(Sealed("[secret 0123abcd]"))) == []


def test_an_object_cannot_move_to_another_set_but_a_definition_can():
    old = plan({"addons.manifests": {"a": {"inline": [thing("one"), CRD]}}})
    [refusal] = refusals(old, plan({"addons.manifests": {"b": ONE}}, old))
    assert "ConfigMap one cannot move here from a" in refusal
    assert refusals(old, plan({"addons.manifests": {"a": ONE, "b": {"inline": [CRD]}}}, old)) == []


def test_manifests_follow_the_charts_unless_one_needs_them():
    sets = {name: {"inline": [thing(name)]} for name in ("first", "key", "late", "net")}
    sets["key"]["dependsOn"], sets["net"]["stage"] = "first", "network"
    addons = plan({"addons": {"charts": {"app": CHART | {"dependsOn": ["key", "net"]}}, "manifests": sets}}).addons
    assert list(order.of_stage(addons, "last")) == ["first", "key", "app", "late"]
    assert list(order.of_stage(addons, "network")) == ["net"]
    assert order.awaited(addons) == {"first", "key"}


@pytest.mark.parametrize(("body", "expected"), [(CRD, False), (thing("agent", "DaemonSet", "apps/v1"), True)])
def test_crds_alone_are_no_pod_network(body, expected):
    given = {"network.cni": "none", "addons.manifests.a": {"inline": [body], "stage": "network"}}
    assert plan(given).addons.brings_network == expected


def test_render_prints_definitions_first_and_no_secret(write, tmp_path):
    write("m.yaml", thing("one", "Thing", "example.org/v1"), CRD, thing("key", "Secret", stringData={"a": PASSWORD}))
    given = {"files": "m.yaml", "inline": [thing("settings", data={"a": {"secure": "v1:abc"}})], "namespace": "apps"}
    write("Pulumi.lab.yaml", json.dumps({"config": config({"addons.manifests.a": given})}))
    done = CliRunner().invoke(render.command, [str(tmp_path / "Pulumi.lab.yaml"), "--addon", "a"])
    assert done.exit_code == 0, done.exception
    documents = list(yaml.safe_load_all(done.output))
    assert [each["kind"] for each in documents] == ["Namespace", CRD["kind"], "ConfigMap", "Secret", "Thing"]
    assert documents[1] == CRD and documents[2]["data"] == documents[3]["stringData"] == {"a": "PLACEHOLDER0"}
