"""What depends on the versions of Talos and talosctl, with no node."""

import os

import pytest

from kubewright.operations.distributions.talos import Talos, vip
from kubewright.operations.distributions.talos.machine_config import MachineConfig
from kubewright.operations.distributions.talos.reboots import needs_reboot
from kubewright.operations.distributions.talos.talosctl import as_yaml
from kubewright.tools.setup import cache, layout, needs, programs, releases
from tests.talos.jobs import ROOT, job


@pytest.mark.parametrize(("version", "warned"), [("1.12.6", False), ("1.12.11", False), ("1.13.9", True)])
def test_another_minor_version_of_talosctl_is_a_warning(version, warned):
    found = Talos(job({"cluster.talos.version": version})).findings()
    assert [(each.blocking, "does not match talosctl 1.12.6" in each.problem) for each in found] == [
        (False, True)
    ] * warned


def test_a_stack_needs_the_talosctl_of_its_own_version(tmp_path):
    (tmp_path / "Pulumi.yaml").touch()
    (tmp_path / "Pulumi.lab.yaml").write_text((ROOT / "Pulumi.lab.yaml").read_text().replace("1.12.11", "v1.13.9"))
    assert (needs.of_stack(ROOT, "lab").talosctl, needs.of_stack(tmp_path, "lab").talosctl) == ("1.12.11", "1.13.9")


def test_set_up_takes_the_release_that_is_asked_for_and_else_conda_forges(lab, tmp_path, monkeypatch):
    (tmp_path / "conda").symlink_to(programs.conda.package("talosctl").parent)
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setenv("KUBEWRIGHT_MIRROR", "http://127.0.0.1:1")
    for version in ("1.13.10", "1.13.1"):
        cache.entry(f"releases/talosctl-{version}", lambda folder: (folder / "talosctl").touch())
        programs.talosctl(version)
        assert (layout.bin_folder() / "talosctl").resolve().parent == releases.talosctl(version).folder
    programs.talosctl("1.12.11")
    assert "/conda/talosctl-1.12.6-" in os.readlink(layout.bin_folder() / "talosctl")


def test_the_releases_with_the_fix_for_the_vip():
    versions = ["1.12.6", "1.12.10", "1.12.11", "1.13.0-rc.0", "1.13.7", "1.13.8", "1.13.10", "1.14.0"]
    assert list(filter(vip.leaves_dead_keys, versions)) == ["1.12.6", "1.12.10", "1.13.0-rc.0", "1.13.7"]


def modules(*listed):
    return {"machine": {"kernel": {"modules": list(listed)}}}


VOLUME = {"kind": "UserVolumeConfig", "name": "data"}


@pytest.mark.parametrize(
    ("old", "new", "reboot"),
    [
        ({}, {"machine": {"sysctls": {"a": "1"}, "features": {"hostDNS": {"enabled": True}}}}, False),
        ({}, {"machine": {"files": [{"path": "/var/a"}]}}, True),
        ({}, {"machine": {"features": {"diskQuotaSupport": False}}}, True),
        ({}, {"cluster": {"etcd": {"extraArgs": {"a": "1"}}}}, True),
        ({}, {"kind": "EnvironmentConfig", "variables": {"A": "b"}}, True),
        (modules({"name": "a"}), modules({"name": "a"}, {"name": "b"}), False),
        (modules({"name": "a"}), modules({"name": "a", "parameters": ["x=1"]}), True),
        ({"kind": "KernelModuleConfig", "name": "a"}, {}, True),
        ({}, VOLUME | {"encryption": {"keys": [{"slot": 0}]}}, False),
        (VOLUME | {"encryption": {"keys": [{"slot": 0}]}}, VOLUME | {"encryption": {"keys": [{"slot": 1}]}}, True),
    ],
)
def test_what_needs_a_reboot(old, new, reboot):
    assert needs_reboot(MachineConfig(as_yaml(old)), MachineConfig(as_yaml(new)), is_control_plane=True) is reboot
