"""The built-in charts' versions."""

import pytest

from kubewright.model.charts import BUILT_IN, newer_defaults
from kubewright.model.load import warnings
from kubewright.model.versions import order
from tests.model.samples import ADDONS, KUBEADM, plan

OLDER = {"cilium": "1.20.0", "proxmox-csi": "0.5.1", "metrics-server": "3.12.2", "volcano": "1.14.0"}
PINS = {f"{BUILT_IN[name].key}.version": version for name, version in OLDER.items()}


def versions(built):
    return {name: chart.version for name, chart in built.addons.releases().items()}


def test_a_new_stack_gets_a_cilium_whose_envoy_does_not_spin():
    assert order(plan().addons.cilium.version) >= order("1.20.1")


def test_a_file_without_versions_keeps_those_of_the_stack():
    standing = plan(ADDONS | PINS)
    assert plan(ADDONS, standing) == standing
    edited = plan(ADDONS | {"addons.cilium": {"hubble": False, "repo": "oci://mirror.example.org"}}, standing)
    assert versions(edited) == OLDER


def test_naming_the_default_upgrades_that_chart_alone():
    default = BUILT_IN["cilium"].default
    assert versions(plan(ADDONS | {"addons.cilium.version": default}, plan(ADDONS | PINS))) == OLDER | {
        "cilium": default
    }


def test_a_chart_that_had_no_version_gets_the_default():
    local = {"addons.cilium.chart": "./cilium"}
    assert versions(plan(ADDONS, plan(local))) == {name: own.default for name, own in BUILT_IN.items()}
    assert versions(plan(local, plan())) == {"cilium": None}


def test_newer_defaults_are_named_with_the_key_to_set():
    found = newer_defaults(plan(ADDONS | PINS))
    assert dict(each.partition(",")[0].split(" is at ") for each in found) == OLDER
    assert found[0] == "cilium is at 1.20.0, and new stacks get 1.20.2; set addons.cilium.version to upgrade"
    assert newer_defaults(plan({"addons.cilium.version": "v1.20.2-rc.1"}))


@pytest.mark.parametrize(
    "cilium",
    [{}, {"version": "1.20.10"}, {"version": "v2"}, {"chart": "./cilium"}, {"version": "1.19.0", "installOnly": True}],
)
def test_no_newer_default(cilium):
    assert newer_defaults(plan(ADDONS | {"addons.cilium": cilium})) == []


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, []),
        (
            {"cluster.kubernetesVersion": "1.30.5"},
            ["cilium 1.20.2 is made for Kubernetes 1.33 to 1.36, not 1.30", "1.31 and later, not 1.30"],
        ),
        (KUBEADM | {"cluster.kubernetesVersion": "1.36.1"}, ["addons.volcano.version: volcano 1.15.0 is made for"]),
        (KUBEADM | {"cluster.kubernetesVersion": "1.36.1", "addons.volcano.version": "1.99.0"}, []),
    ],
)
def test_a_kubernetes_outside_a_charts_range_is_a_warning(edits, expected):
    found = warnings(plan(ADDONS | edits))
    assert all(part in warning for part, warning in zip(expected, found, strict=True)), found
