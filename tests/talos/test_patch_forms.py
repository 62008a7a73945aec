"""Patches in files, in several documents and as JSON operations, through the real talosctl."""

import textwrap

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.changes import changes, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.model.talos_patches.forms import DELETE
from kubewright.operations.cli import render, validate
from kubewright.operations.distributions.talos.machine_config import generate, source
from kubewright.tools.project_files import read_config
from tests.model.samples import config, plan
from tests.talos.jobs import identity

ALL, CONTROL, WORK = "cluster.talos.patches", "pools.control.talos.patches", "pools.work.talos.patches"
TIME = {"apiVersion": "v1alpha1", "kind": "TimeSyncConfig", "ntp": {"servers": ["time.example.org"]}}
SYSCTL = {"machine": {"sysctls": {"a.b": "1"}}}
FILE = {"op": "create", "path": "/var/a", "content": "hunter2"}


def op(verb, path, *value, **more):
    return {"op": verb, "path": path, **more} | ({"value": value[0]} if value else {})


@pytest.fixture
def stack(tmp_path):
    """Writes a stack file, with `text` as a.yaml beside it."""

    def write(edits, text=""):
        (tmp_path / "a.yaml").write_text(textwrap.dedent(text))
        (path := tmp_path / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config(edits)}))
        return path

    return write


def problems(path, command=validate, *flags):
    error = CliRunner().invoke(command.command, [str(path), *flags]).exception
    return getattr(error, "problems", [str(error)]) if error else []


def rendered(built, name="lab-control-1"):
    made = generate(source(built, built.node(name)), built.node(name), identity())
    made.validate()
    return made


def test_a_move_into_a_file_or_a_text_changes_nothing(stack):
    operation = op("add", "/machine/env", {"A": "b"})
    inline = plan({ALL: [SYSCTL, TIME, [operation]]})
    text = "# all nodes\n---\n" + yaml.safe_dump_all([SYSCTL, None, TIME, [operation]])
    for given in ("@a.yaml", "@./a.yaml", text):
        moved = parse(read_config(stack({ALL: [given]}, text)), "lab", inline)
        assert moved == inline == Plan.model_validate_json(moved.model_dump_json())
        assert changes(inline, moved) == []


def test_talhelpers_doubled_dollar_is_one():
    doubled = {"cluster": {"apiServer": {"admissionControl": {"$$patch": "delete"}}}}
    assert plan({CONTROL: [doubled]}) == plan({CONTROL: [{"cluster": {"apiServer": {"admissionControl": DELETE}}}]})
    [found] = refusals(None, plan({ALL: [{"cluster": {"network": {"podSubnets": {"$$patch": "delete"}}}}]}))
    assert "network.pods" in found


def test_operations_apply_in_their_order_and_leave_no_trace_of_their_form():
    content = "off\n---\n0o7: yes\n\n"
    file = {"op": "create", "path": "/var/a", "content": content, "permissions": 0o644}
    mixed = [
        SYSCTL,
        [
            op("test", "/machine/sysctls/a.b", "1"),
            op("move", "/machine/sysctls/c.d", **{"from": "/machine/sysctls/a.b"}),
        ],
        {"machine": {"sysctls": {"a.b": "2"}, "files": [file]}},
        TIME,
        op("add", "/machine/nodeAnnotations", {"a": "on"}),
        op("add", "/machine/nodeAnnotations/example.org~1b", "010"),
        op("remove", "/cluster/apiServer/admissionControl"),
    ]
    annotations = {"a": "on", "example.org/b": "010"}
    merged = [
        {"machine": {"sysctls": {"a.b": "2", "c.d": "1"}, "files": [file], "nodeAnnotations": annotations}},
        TIME,
        {"cluster": {"apiServer": {"admissionControl": DELETE}}},
    ]
    built = plan({CONTROL: mixed})
    made = rendered(built)
    assert made.differences(rendered(plan({CONTROL: merged}))) == []
    assert made.at("machine.files")[0]["content"] == content
    assert built == plan({CONTROL: mixed})


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("machine:\n  env:\n    A: hunter2\n   B: c\n", 4, "not valid YAML"),
        ("machine:\n  env:\n    A: *hunter2\n", 3, "quote it"),
        ("machine:\n  env:\n    A: !hunter2 b\n", 3, "quotes"),
        ("machine:\n  env:\n    A: 1.10\n", 3, "quotes"),
        ("machine:\n  env:\n    A: {secure: hunter2}\n", 3, "only the stack file"),
        ("debug: true\n---\npassword: hunter2\n", 3, "not a Talos patch"),
        ("hunter2\n", 1, "not a Talos patch"),
        ("- {op: remove, path: /debug}\n- {op: hunter2, path: /debug}\n", 2, "unknown `op`"),
        ("\n- {op: add, path: /debug}\n", 2, "lacks `value`"),
        ("- {op: add, path: hunter2, value: 1}\n", 1, "main document"),
        ("- machine: {env: {A: hunter2}}\n", 1, "not an operation"),
        ("debug: true\n---\nmachine:\n  env: {A: b}\n  token: hunter2\n", 5, "identity"),
        (
            "machine:\n  files:\n    - {op: create, path: /var/a}\n    - {op: create, path: /hunter2}\n",
            4,
            "outside /var",
        ),
        ("- {op: remove, path: /debug}\n- {op: replace, path: /machine/token, value: hunter2}\n", 2, "identity"),
        ("debug: true\n---\nmachine:\n  env: {A: b}\n  sysctl:\n    a: hunter2\n", 5, "machine.sysctl is not"),
        ("machine:\n  sysctls: {a: b}\n  env: hunter2\n", 3, "cannot unmarshal"),
        ("- {op: remove, path: /debug}\n- {op: add, path: /machine/env/A, value: hunter2}\n", 2, "cannot add"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ("- {op: test, path: /machine/token, value: hunter2}\n", 1, "`test` of /machine/token"),
                ("\n- {op: add, path: /machine/sysctl, value: {a: hunter2}}\n", 2, "machine.sysctl is not"),
                ("\n- {op: add, path: /machine/env, value: hunter2}\n", 2, "cannot unmarshal"),
                ("- {op: add, path: /debug/a/b, value: hunter2}\n", 1, "cannot add"),
                ("apiVersion: v1alpha1\nkind: TimeSyncConfig\nntp:\n  server: hunter2\n", 4, "ntp.server is not"),
            )
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_line_and_no_value(stack, text, line, words):
    [found] = problems(stack({WORK: ["debug: false\n---\npersist: true", "@a.yaml"]}, text))
    assert f"{WORK}[1]: " in found and f"a.yaml, line {line}" in found and words in found
    assert "hunter2" not in found


def test_a_text_has_lines_too_and_a_files_name_needs_its_sign():
    [found] = refusals(None, plan({WORK: ["\ndebug: true\n---\nmachine:\n  type: init\n"]}))
    assert found.startswith(f"{WORK}[0]: line 5 of its text: machine.type ")
    with pytest.raises(ConfigError, match=r'name a file like "@patches/all\.yaml"'):
        plan({WORK: ["a.yaml"]})


def test_render_names_an_operation_that_does_not_fit(stack):
    path = stack({ALL: ["@a.yaml"]}, "\n- {op: remove, path: /cluster/apiServer}")
    [found] = problems(path, render, "--node", "lab-work-1")
    assert "a.yaml, line 2" in found and "a worker has no" in found


@pytest.mark.parametrize(
    ("operation", "advice"),
    [
        (op("replace", "/cluster/network/podSubnets", ["10.9.0.0/16"]), "network.pods"),
        (op("replace", "/cluster/network/podSubnets/0", "10.9.0.0/16"), "network.pods"),
        (op("add", "/cluster/network/serviceSubnets/-", "10.9.0.0/16"), "network.services"),
        (op("remove", "/cluster/network/cni"), "network.cni"),
        (op("move", "/machine/env", **{"from": "/machine/kubelet/nodeIP"}), "firstAddress"),
        (op("copy", "/cluster/clusterName", **{"from": "/machine/type"}), "cluster.name"),
        (op("add", "/cluster/controllerManager/extraArgs", {"v": "1"}), "one key"),
        (op("add", "/cluster/apiServer/certSANs", ["a.example.org"]), "/-"),
        (op("add", "/machine/files", [FILE | {"path": "/etc/a"}]), "outside /var"),
        (op("add", "/machine/kubelet/extraArgs", {"cert-dir": "/a"}), "keeps to itself"),
    ],
)
def test_the_rules_hold_for_operations(operation, advice):
    [found] = refusals(None, plan({CONTROL: [[op("test", "/debug", False), operation]]}))
    assert found.startswith(f"{CONTROL}[0]: ") and advice in found


def test_operations_that_keep_what_the_stack_file_sets_pass():
    operations = [
        op("add", "/cluster/apiServer/certSANs", ["192.0.2.10", "a.example.org"]),
        op("add", "/cluster/apiServer/certSANs/-", "b.example.org"),
        op("replace", "/cluster/network/podSubnets/0", "10.244.0.0/16"),
        op("add", "/cluster/controllerManager/extraArgs/v", "1"),
        op("add", "/machine/kubelet/extraArgs", {"v": "1"}),
        op("remove", "/machine/files"),
    ]
    assert refusals(None, plan({CONTROL: [{"machine": {"files": [{"path": "/etc/a"}]}}, operations]})) == []


def test_what_an_operation_does_inside_a_list_is_judged_by_its_result(stack):
    added = op("add", "/machine/certSANs/-", "a.example.org")
    assert problems(stack({WORK: [added, op("remove", "/machine/certSANs/1")]})) == []
    patches = [{"machine": {"files": [FILE]}}, op("replace", "/machine/files/0/path", "/etc/a")]
    moved, dropped = problems(stack({WORK: [*patches, added, op("remove", "/machine/certSANs/0")]}))[::-1]
    assert f"{WORK}[1]: machine.files creates a file outside /var" in moved
    assert f"{WORK}[3]: machine.certSANs is the stack file's" in dropped


@pytest.mark.parametrize(
    ("before", "after", "action"),
    [
        ([], [op("add", "/machine/sysctls", {"a": "1"})], "update"),
        ([], [op("add", "/machine/env", {"A": "1"})], "restart"),
        ([], [op("remove", "/cluster/apiServer/admissionControl")], "restart"),
        ([], [op("replace", "/cluster/apiServer/admissionControl/0/name", "a")], "restart"),
        ([], [op("add", "/cluster/apiServer/certSANs/-", "a.example.org")], "update"),
        ([], [op("test", "/debug", False)], None),
        ([], [op("add", "/machine/env", {"A": "1"}), op("remove", "/machine/env")], None),
        ([{"machine": {"env": {"A": "1"}}}], [op("add", "/machine/env", {"A": "1"})], None),
        ([{"machine": {"env": {"A": "1"}}}], [{"machine": {"env": {"A": each}}} for each in "21"], None),
        ([], [{"apiVersion": "v1alpha1", "kind": "RegistryAuthConfig", "name": "a", "auth": "b"}], "restart"),
        ([], [{"machine": {"registries": {"config": {"a": {"auth": {"auth": "b"}}}}}}], "restart"),
    ],
)
def test_an_edit_costs_what_its_result_does(before, after, action):
    old = plan({CONTROL: before})
    assert {change.action for change in changes(old, plan({CONTROL: after}, old))} == {action} - {None}


@pytest.mark.parametrize("text", ["", "# machine:\n", "---\n"])
def test_a_file_without_a_patch_is_refused(stack, text):
    [found] = problems(stack({WORK: ["@a.yaml"]}, text))
    assert "names a.yaml, which holds no patch" in found
