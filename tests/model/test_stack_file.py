import json
import os
import subprocess

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import SealedConfigError, parse, read_stack_file
from tests.lab import tools
from tests.model.samples import GONE, config, plan

TRICKY = """\
config:
  bare: {a: 1}
  kubewright:config:older: {a: 1}
  kubewright:words: [yes, no, on, off, y, True, FALSE, tRue, ~, Null, "", "true", =, 12:30:45, 02:00:10:00:53:01]
  kubewright:numbers: [010, 0o10, 0x1F, 1_000, 1e3, 1.30, 1.0, 1., .5, 08, 0b11, +1, -0, 1.2.3, "010", !!str 5, 1e]
  kubewright:times:
    [2024-1-3, 2024-13-45, 2024-01-31 9:00:00, 2024-01-31T10:00:00, 2024-01-31T10:00:00.50Z, 2024-01-31T10:00:00+02:17]
  kubewright:shared: &shared {a: 1, b: [x], 7: seven, true: t}
  kubewright:merged: {<<: [*shared, {a: 2, c: 3}], b: own, empty: }
  kubewright:text:
    block: |
      1.30
    quoted: 'it''s $(id) "x"'
"""


def refused(text):
    with pytest.raises(ConfigError) as caught:
        read_stack_file(text)
    return str(caught.value)


def test_a_file_reads_as_the_real_pulumi_reads_it(tmp_path):
    state = {"PULUMI_BACKEND_URL": f"file://{tmp_path}", "PULUMI_CONFIG_PASSPHRASE": "test"}
    options = {"cwd": tmp_path, "env": os.environ | tools.environment() | state, "check": True, "capture_output": True}
    (tmp_path / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    subprocess.run(["pulumi", "stack", "init", "test"], **options)
    with (tmp_path / "Pulumi.test.yaml").open("a") as file:
        file.write(TRICKY)
    listed = json.loads(subprocess.run(["pulumi", "config", "--json"], **options).stdout)
    theirs = {key: json.loads(each["value"]) for key, each in listed.items()}
    ours = read_stack_file((tmp_path / "Pulumi.test.yaml").read_text(), "mine")
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("config:\n  a: 1\n  b: 2\n  a: 3\n", "line 4: a is a duplicate key, first set on line 2"),
        ("config:\n  a: {1: x, '1': y}\n", "line 2: 1 is a duplicate key"),
        ("config:\n  pools: {}\n  kubewright:pools: {}\n", "kubewright:pools: is set twice"),
        ("config:\n\ta: 1\n", "line 2: is not valid YAML"),
        ("config:\n  a:\xa01\n  b: 2\n", "line 2 has a non-breaking space"),
        ("```yaml\nconfig: {a: 1}\n```\n", "Markdown's code fence"),
        ("config:\n  a: [1,\n", "check the indentation, quotes and brackets"),
        ("config: {a: 1}\n---\nconfig: {a: 2}\n", "several YAML documents"),
        ("config:\nkubewright:cluster: {}\n", "kubewright:cluster: is outside `config:`"),
        ("Config: {a: 1}\n", "config: is missing or is not a mapping; rename Config"),
        ("", "config: is missing"),
        ("- a\n", "config: is missing"),
        ("config: &a {b: *a}\n", "line 1: *a has no finished anchor"),
        ("config: {a: {{ name }}}\n", "fill in any {{ template }} first"),
        ("config: {a: !include b.yaml}\n", "the tag !include means nothing to Pulumi"),
        ("config: {a: {b: .inf}}\n", ".inf is a number that Pulumi cannot store"),
        ("config: {a: {b: 2024-01-31}}\n", "Pulumi turns 2024-01-31 into a time of day; put it in quotes"),
        ("config: {a: \x01}\n", "control characters"),
        pytest.param("config: " + "[" * 100_000, "nest", id="deep"),
        pytest.param("#" * 4_000_001, "longer than 4,000,000 characters", id="long"),
    ],
)
def test_a_broken_file_names_its_line_or_key(text, expected):
    assert expected in refused(text)


def test_aliases_cannot_blow_a_file_up():
    wide = "".join(f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    assert "expands to over 200,000 values" in refused(f"config:\n  a0: &a0 x\n{wide}")
    deep = "".join(f"  a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500))
    assert "nested over 64 deep" in refused(f"config:\n  a0: &a0 x\n{deep}")
    long = f"config:\n  a: &a {'x' * 1_000_000}\n  b: [{', '.join(['*a'] * 100)}]\n"
    assert "expands to over 200,000 values" in refused(long)


def through_a_file(edits):
    return parse(read_stack_file(json.dumps({"config": config(edits)})), "lab")


def test_an_empty_section_selects_docker():
    given = read_stack_file("config:\n  docker:\n")
    start = config({"proxmox": GONE, "cluster.distribution": "kubeadm", "cluster.talos": GONE})
    assert parse(start | given, "lab").backend == "docker"


def test_secure_values_validate_and_compare_without_the_secret():
    def edits(value, url):
        return {
            "proxmoxToken": value,
            "proxmox.endpoint": url,
            "cluster.endpoint": url,
            "cluster.talos.patches": [{"machine": {"env": {"TOKEN": value}}}],
            "addons.charts.app": {"repo": url, "version": "1.0.0", "values": {"password": value}},
        }

    sealed = through_a_file(edits({"secure": "v1:one"}, {"secure": "v1:url"}))
    clear = plan(edits("s3cret", "https://example.org"))
    assert (changes(clear, sealed), refusals(clear, sealed)) == ([], [])
    rotated = through_a_file(edits({"secure": "v1:two"}, {"secure": "v1:url"}))
    assert {change.reason for change in changes(sealed, rotated)} == {
        "Talos patches (machine.env)",
        "values (password)",
    }


@pytest.mark.parametrize("key", ["network.gateway", "network", "pools", "pools.work.labels", "addons.volcano"])
def test_a_secure_value_that_shapes_the_plan_is_no_mistake_but_leaves_no_plan(key):
    with pytest.raises(SealedConfigError, match=f"^{key}: the value is encrypted"):
        through_a_file({key: {"secure": "v1:x"}})
