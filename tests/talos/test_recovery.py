"""Backup, adoption and restore of the lab stack. Each test goes on from the one before."""

import shutil

import pytest

from tests.lab.processes import kubectl
from tests.talos.bench import DISRUPTIONS, Bench, order

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bench(live, tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("bench"), {"pools.control.count": 1, "pools.work.count": 1}) as bench:
        bench.project.up("--skip-preview")
        bench.project.kubectl("create", "secret", "generic", "kept", "--from-literal=text=before")
        bench.project.kubewright("backup", "lab.backup")
        yield bench


def test_adoption_restarts_nothing_and_the_cluster_can_grow(bench):
    calls, happened = len(bench.pve.requests), bench.journal.read()
    bench.project.lose_state()
    assert "The preview is empty" in bench.project.kubewright("adopt", "lab.backup").stdout
    assert {request.method for request in bench.pve.requests[calls:]} == {"GET"}
    assert bench.journal.read() == happened
    assert order(bench.edit({"pools.work.count": 2}), "apply", "down", *DISRUPTIONS) == []
    bench.assert_converged(control=[1], work=[1, 2])


def test_an_outdated_backup_adopts_added_and_rebuilt_nodes_too(bench):
    bench.edit({"pools.work.nodes.lab-work-1.generation": 2})
    power, happened = list(bench.pve.timeline), bench.journal.read()
    bench.project.lose_state()
    assert "has changed since the backup" in bench.project.kubewright("adopt", "lab.backup").stdout
    bench.project.up("--skip-preview")
    assert (bench.pve.timeline, bench.journal.read()) == (power, happened)
    bench.assert_converged(control=[1], work=[1, 2])


def test_a_restore_brings_back_the_objects_and_the_add_ons(bench):
    old = shutil.copy(bench.project.kubeconfig(), bench.project.folder / "old.kubeconfig")
    bench.project.destroy()
    bench.project.kubewright("restore", "lab.backup")
    assert kubectl(old, "get", "secret/kept", "-o", "jsonpath={.data.text}") == "YmVmb3Jl"
    bench.project.kubewright("status", "--strict")
    bench.assert_converged(control=[1], work=[1, 2])
    bench.assert_no_secrets(bench.secrets())
