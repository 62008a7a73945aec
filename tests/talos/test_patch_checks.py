"""`validate`, `plan` and preview ask the real talosctl about patches."""

import os
import shutil

import pytest
import yaml
from click.testing import CliRunner

from kubewright.operations.cli import plan, validate
from tests.model.samples import config

ALL, WORK = "cluster.talos.patches", "pools.work.talos.patches"
FINE, TYPO = {"machine": {"sysctls": {"a": "1"}}}, {"machine": {"sysctl": {"a": "hunter2"}}}
SECURE = {"secure": "v1:AAAA:BBBB"}


@pytest.fixture
def check(tmp_path):
    def run(edits, command=validate, old=None):
        for name, each in (("new.yaml", edits), ("old.yaml", old)):
            (tmp_path / name).write_text(yaml.safe_dump({"config": config(each)}))
        arguments = [str(tmp_path / "new.yaml"), *([] if old is None else ["--from", str(tmp_path / "old.yaml")])]
        done = CliRunner().invoke(command.command, arguments)
        return getattr(done.exception, "problems", done.exception) or [], done.stderr

    return run


@pytest.mark.parametrize(
    ("patch", "reason"),
    [
        (TYPO, "machine.sysctl is not a setting that Talos knows"),
        ({"machine": {"env": "hunter2"}}, "cannot unmarshal !!str into"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ({"machine": {"kubelet": {"extraConfig": {"port": 1}}}}, 'field "port" can\'t be overridden'),
                ({"machine": {"features": {"nodeAddressSortAlgorithm": "hunter22"}}}, "sort algorithm"),
                ({"kind": "TimeSyncConfig"}, "add `apiVersion: v1alpha1`"),
                ({"apiVersion": "v1alpha1", "kind": "TimeConfig"}, "TimeConfig is not a kind"),
                ({"apiVersion": "v1alpha1", "kind": "TimeSyncConfig", "$patch": "delete"}, "deletes a TimeSyncConfig"),
            )
        ),
    ],
)
def test_the_refused_patch_is_named_without_its_values(check, patch, reason):
    [problem], _ = check({WORK: [FINE, patch, FINE]})
    assert f"{WORK}[1]: talosctl refuses it: " in problem and reason in problem and "hunter2" not in problem


def test_a_delete_of_what_workers_lack_belongs_in_the_control_plane_pool(check):
    patch = {"cluster": {"apiServer": {"admissionControl": {"$patch": "delete"}}}}
    [problem], _ = check({ALL: [patch]}, plan, old={})
    assert f"{ALL}[0]" in problem and "cluster.apiServer.admissionControl" in problem
    assert "move it to the control-plane pool" in problem
    assert check({"pools.control.talos.patches": [patch]}) == ([], "")


@pytest.mark.slow
def test_a_patch_that_a_rule_refuses_gets_that_one_message(check):
    [problem], _ = check({ALL: [{"machine": {"network": {"nameservers": ["192.0.2.53"]}}}]})
    assert problem.endswith("use network.dns")


@pytest.mark.slow
def test_an_encrypted_value_is_no_mistake_and_hides_none(check):
    number = {"machine": {"kubelet": {"registerWithFQDN": SECURE}}}
    problems, said = check({WORK: [number, {"machine": {"env": {"A": SECURE}}}]})
    assert problems == [] and f"{WORK}[0]: went unchecked" in said and f"{WORK}[1]" not in said
    [problem], _ = check({WORK: [number, {"machine": {"sysctl": SECURE}}]})
    assert f"{WORK}[1]" in problem


def test_like_nodes_are_checked_once_and_those_without_patches_never(check, monkeypatch, tmp_path):
    (spy := tmp_path / "talosctl").write_text(
        f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\nexec {shutil.which("talosctl")} "$@"\n'
    )
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert check({WORK: [FINE], "pools.work.count": 30}) == ([], "")
    assert (tmp_path / "calls").read_text().split() == ["gen", "validate"]


def test_without_talosctl_the_unchecked_patches_are_named(check, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for command in (validate, plan):
        problems, said = check({WORK: [TYPO]}, command)
        assert problems == [] and f"{WORK}[0]: keys and values went unchecked, as talosctl is not on PATH" in said
    assert check({}) == ([], "")


def test_plan_warns_of_an_edit_that_talos_will_not_apply(check, monkeypatch):
    monkeypatch.setenv("PATH", "")
    old, new = ({ALL: [{"cluster": {"inlineManifests": [{"name": "a", "contents": text}]}}]} for text in "12")
    problems, said = check(new, plan, old)
    assert problems == [] and said.count(f"warning: {ALL}[0]: cluster.inlineManifests is edited") == 1
