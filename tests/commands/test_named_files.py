"""The files that a stack names, and the config that Pulumi.yaml shares."""

import json
import os

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from kubewright.operations.cli import files, plan
from kubewright.tools.project_files import OnDisk, as_typed, read_config
from tests.lab.project import Project

SECTIONS = {
    "cluster": {"distribution": "none", "cloudInit": "@parts/init.yaml"},
    "docker": {},
    "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1"},
    "pools": {
        "vm": {"role": "worker", "count": 1, "firstAddress": "192.0.2.11", "cpu": 1, "memory": "1Gi", "disk": "9Gi"}
    },
}
INIT = "# Zürich\ntimezone: Europe/Zurich\n"


def project(folder, named="@parts/init.yaml", text=INIT):
    (folder / "parts").mkdir(parents=True)
    (folder / "parts/init.yaml").write_text(text)
    (folder / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    sections = SECTIONS | {"cluster": SECTIONS["cluster"] | {"cloudInit": named}}
    config = {f"kubewright:{key}": value for key, value in sections.items()}
    (file := folder / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config}))
    return file


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_gives_the_plan_that_its_text_gives_in_place(tmp_path, encoding, end):
    file = project(tmp_path / "named")
    (file.parent / "parts/init.yaml").write_bytes(INIT.replace("\n", end).encode(encoding))
    assert parse(read_config(file), "lab") == parse(read_config(project(tmp_path / "inline", INIT)), "lab")
    assert OnDisk(file.parent).text("parts/init.yaml") == INIT


@pytest.mark.parametrize(
    ("named", "problem"),
    [
        ("@parts/none.yaml", "does not exist"),
        ("@../outside.yaml", "lies outside the project"),
        ("@parts/link.yaml", "lies outside the project"),
        ("@/etc/hostname", "is not a relative path"),
        ("@parts\\init.yaml", "has a backslash"),
        ("@parts", "is not a plain file"),
        ("@parts/pipe", "is not a plain file"),
        ("@parts/huge.yaml", "is larger than 4,000,000 bytes"),
        ("@parts/latin.yaml", "line 1: is not UTF-8 text"),
        ("@", "names no file"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_by_key_and_name(tmp_path, named, problem):
    parts = (file := project(tmp_path / "project", named)).parent / "parts"
    (tmp_path / "outside.yaml").write_text(INIT)
    (parts / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    (parts / "latin.yaml").write_bytes(INIT.encode("latin-1"))
    (parts / "huge.yaml").write_bytes(b"#" * 4_000_001)
    os.mkfifo(parts / "pipe")
    with pytest.raises(ConfigError) as refused:
        parse(read_config(file), "lab")
    (said,) = refused.value.problems
    assert said.startswith("cluster.cloudInit: ") and problem in said and named[:6] in said


def test_a_folder_gives_its_yaml_files_in_order_without_hidden_ones(tmp_path):
    project(tmp_path)
    for name in ("b/a.yml", "a.json", ".#init.yaml", ".git/x.yaml", "README.md"):
        (tmp_path / "parts" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "parts" / name).touch()
    assert OnDisk(tmp_path).under("parts/") == ["parts/a.json", "parts/b/a.yml", "parts/init.yaml"]


def test_files_lists_a_missing_file_too(tmp_path, monkeypatch):
    monkeypatch.chdir(project(tmp_path, "@parts/none.yaml").parent)
    listed = CliRunner().invoke(files.command, ["Pulumi.lab.yaml"]).output
    assert listed.split() == ["Pulumi.lab.yaml", "Pulumi.yaml", "parts/none.yaml"]


def test_plan_compares_with_the_old_checkouts_file_and_says_when_there_is_none(tmp_path):
    old, new = project(tmp_path / "old", text="timezone: Etc/UTC\n"), project(tmp_path / "new")
    done = CliRunner().invoke(plan.command, [str(new), "--from", str(old), "--json"])
    assert [change["action"] for change in json.loads(done.stdout)["changes"]] == ["update"]
    done = CliRunner().invoke(plan.command, [str(new), "--from", str(old.rename(tmp_path / "old.yaml")), "--json"])
    assert json.loads(done.stdout)["changes"] == []
    assert "has no parts/init.yaml beside it, so edits to that do not show" in done.stderr


@pytest.mark.parametrize("name", ["kubewright", "mine"])
def test_shared_config_is_read_as_pulumi_reads_it(tmp_path, monkeypatch, name):
    own = {key: SECTIONS[key] for key in ("cluster", "docker", "network")}
    stack = Project(tmp_path, own, "lab", name=name)
    shared = {
        "kubewright:pools": {"value": SECTIONS["pools"]},
        "kubewright:cluster": {"value": {"name": "lost"}},
        "kubewright:network.domain": "example.org",
        "kubewright:network.gateway": "192.0.2.2",
        "kubewright:rollout.batch": 3,
    }
    (tmp_path / "Pulumi.yaml").write_text(yaml.safe_dump({"name": name, "runtime": "python", "config": shared}))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/init.yaml").write_text(INIT)
    said = stack.pulumi("config", "--json").stdout
    given = {key: entry["value"] for key, entry in json.loads(said[said.index("{") :]).items()}
    monkeypatch.chdir(tmp_path / "parts")
    offline = parse(read_config(stack.stack_file), "lab")
    assert offline == parse(as_typed(given, "lab"), "lab")
    assert (offline.name, offline.network.domain, offline.rollout.batch) == ("lab", "example.org", 3)
    assert (offline.network.gateway, offline.cloud_init) == ("192.0.2.1", {"timezone": "Europe/Zurich"})


def test_a_shared_section_without_its_value_key_is_refused(tmp_path):
    file = project(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text("name: mine\nconfig:\n  kubewright:rollout: {batch: 2}\n")
    with pytest.raises(ConfigError, match=r"Pulumi.yaml: kubewright:rollout: .* only under `value:`"):
        read_config(file)
