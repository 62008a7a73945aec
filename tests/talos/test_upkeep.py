"""`repair`, `stop`, `start`, `restart` and `reset` on Talos's double, behind Proxmox's."""

import pytest

from tests.talos.bench import Bench

pytestmark = pytest.mark.slow


def test_a_cluster_is_restarted_stopped_started_repaired_and_reset(live, tmp_path):
    with Bench(tmp_path, {"pools.control.count": 1, "pools.work.count": 1}) as bench:
        project = bench.project
        project.up("--skip-preview")
        project.kubectl("create", "configmap", "kept")
        vms = dict(bench.pve.vms)
        assert "lab-work-1: back in service" in project.kubewright("restart", "work-1").stdout
        project.kubewright("stop", "--yes")
        assert "every machine is powered off" in project.kubewright("status", check=False).stdout
        project.kubewright("start")
        project.kubectl("cordon", "lab-work-1")
        assert "lab-work-1: uncordoned" in project.kubewright("repair", "--yes").stdout
        assert "kept" in project.kubectl("get", "configmaps")
        bench.assert_converged(control=[1], work=[1])

        bench.pve.power_off("lab-control-1")
        assert "unreachable cluster" in project.up("--skip-preview", "--refresh", check=False).stdout
        project.kubewright("repair", "--yes")
        bench.assert_converged(control=[1], work=[1])

        project.kubewright("reset", "--confirm=lab")
        project.up("--skip-preview")
        assert "kept" not in project.kubectl("get", "configmaps")
        assert all(bench.pve.vms[number] is vm for number, vm in vms.items())
        bench.assert_converged(control=[1], work=[1])
        bench.assert_no_secrets(bench.secrets())
