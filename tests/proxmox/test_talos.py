"""A Talos cluster's VMs through the whole program: new hardware, a move, maintenance and the loss of a host."""

import pytest

from tests.talos.bench import Bench

pytestmark = pytest.mark.slow
WORKER = "lab-work-1"


def test_hardware_and_hosts_change_under_a_running_cluster(live, tmp_path):
    def hosts():
        """Where each node's VM is, which its zone label must say too."""
        found = {vm.name: vm.host for vm in pve.vms.values() if vm.running}
        labels = {name: node["metadata"]["labels"] for name, node in bench.nodes().items()}
        assert {name: own["topology.kubernetes.io/zone"] for name, own in labels.items()} == found
        return [found[name] for name in sorted(found)]

    with Bench(tmp_path, {"pools.work.count": 1, "network.cni": "none", "network.loadBalancers": []}) as bench:
        pve, project = bench.pve, bench.project
        project.unset("addons")
        project.set("proxmox.endpoint", list(map(pve.endpoint_of, pve.hosts)))
        project.up("--skip-preview")
        assert hosts() == ["pve1", "pve2", "pve3", "pve1"]

        since, worker = len(pve.timeline), pve.vm(WORKER)
        claim = worker.config[slot := pve.attach_csi_disk(WORKER, "ceph")]
        parts = {"disks.data": {"size": "10Gi", "mount": "/var/mnt/data"}, "nics": [{"bridge": "vmbr1"}]}
        edits = {f"pools.work.{key}": value for key, value in (parts | {"datastore": "local-lvm"}).items()}
        bench.edit(edits | {"proxmox.maintenance": ["pve3"]})
        assert "pve3" not in hosts() and "vmbr1" in worker.config["net1"] and worker.config[slot] == claim
        assert [worker.config[key].partition(":")[0] for key in ("virtio0", "virtio1")] == ["local-lvm"] * 2
        assert {event.what.split()[0] for event in pve.timeline[since:]} == {"live", "move"}

        bench.edit({"proxmox.maintenance": []})
        assert hosts() == ["pve1", "pve2", "pve3", "pve1"]

        pve.switch_off("pve1")
        since = len(pve.requests)
        bench.set({"proxmox.lostHosts": ["pve1"], "rollout.allowDataLoss": [WORKER]})
        project.up("--skip-preview", "--refresh")
        assert "pve1" not in hosts() and bench.etcd_members() == [f"lab-control-{n}" for n in (1, 2, 3)]
        project.assert_no_changes()
        project.destroy()
        assert {vm.host for vm in pve.vms.values()} == {"pve1"} and not pve.calls_to("pve1", since)
