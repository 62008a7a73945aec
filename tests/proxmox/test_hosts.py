"""Several endpoints and lost hosts: for the steps, and for Pulumi's plugin under the real engine."""

import re

import pytest

from kubewright.model.addons import csi
from kubewright.model.errors import KubewrightError
from kubewright.model.history import read_history
from kubewright.model.load import parse
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import Proxmox
from tests.lab import Project
from tests.proxmox.bench import LINUX, URL, after, edited, job_for, plant
from tests.proxmox.double import TOKEN, Pve
from tests.proxmox.test_findings import CSI, check

HOSTS = ["pve1", "pve2", "pve3"]
FIRST = edited(LINUX, {"proxmox.hosts": HOSTS})
LOST = edited(FIRST, {"proxmox.lostHosts": ["pve2"]})
MACHINES = {
    "cluster": {
        "name": "lab",
        "distribution": "none",
        "image": {"url": URL},
        "cpu": 2,
        "memory": "4Gi",
        "disk": "40Gi",
    },
    "proxmox": {"hosts": HOSTS, "datastore": "local-zfs"},
    "network": {"subnet": "192.0.2.0/24", "gateway": "192.0.2.1"},
    "pools": {"work": {"role": "worker", "count": 3, "firstAddress": "192.0.2.21", "firstVmId": 821}},
}


def through(pve, *endpoints):
    edits = {"proxmox.endpoint": list(endpoints), "proxmox.caFile": str(pve.ca_file), "profiles.small.disk": "60Gi"}
    return Proxmox(job_for(edited(LINUX, edits), TOKEN))


def test_a_step_goes_on_at_the_next_url_when_the_first_host_dies(pve):
    steps = through(pve, *map(pve.endpoint_of, HOSTS))
    vm, node = plant(pve, LINUX, "lab-work-2"), steps.plan.node("lab-work-2")
    assert steps.pending(node) and {request.via for request in pve.requests} == {"pve1"}
    pve.switch_off("pve1")
    pve.hosts["pve2"].quorate = False
    steps.update(node)
    assert "size=60G" in vm.config["virtio0"] and pve.requests[-1].via == "pve3"
    assert re.match(rf"warning: proxmox.endpoint: {pve.endpoint} cannot stand in", check(steps, creating=[])[0])
    pve.switch_off("pve2")
    pve.switch_off("pve3")
    with pytest.raises(KubewrightError, match=r"(does not answer.*){3}; check proxmox.endpoint"):
        steps.pending(node)


def test_a_url_of_another_cluster_blocks(pve, tmp_path):
    with Pve(tmp_path / "other", hosts=("elsewhere",)) as other:
        edits = {"proxmox.endpoint": [pve.endpoint, other.endpoint], "proxmox.insecure": True}
        (found,) = check(Proxmox(job_for(edited(LINUX, edits), TOKEN)))
    assert found.startswith("proxmox.endpoint: ") and "are of different Proxmox clusters" in found


@pytest.mark.parametrize(("key", "used"), [("maintenance", [2, 10, 1]), ("lostHosts", [2, 10])])
def test_the_csi_driver_gets_a_url_whose_host_is_in_service(key, used):
    urls = {number: f"https://pve{number}.example.org:8006" for number in (1, 2, 10)}
    edits = {"proxmox.endpoint": list(urls.values()), f"proxmox.{key}": "pve1", "network.cni": "cilium"}
    plan = parse(edited(FIRST, CSI | edits), "lab")
    assert plan.proxmox.endpoints == tuple(urls[number] for number in used)
    assert csi.values(plan.proxmox, plan.addons.csi, TOKEN, None)["config"]["clusters"][0]["url"].startswith(urls[2])


@pytest.mark.parametrize("back", [False, True])
def test_a_lost_host_is_never_called_and_its_vms_are_named(pve, back):
    for node in after(pve, FIRST).plan.nodes:
        plant(pve, FIRST, node.name)
    pve.add_stranger(100, "mail", "pve2")
    pve.hosts["pve2"].online = back
    steps = after(pve, FIRST, LOST)
    assert sorted(steps.inventory()) == ["lab-control-1", "lab-work-1"]
    for old in steps.job.run.rebuilding:
        assert steps.occupant(steps.plan.node(old.name)) is None
        steps.require_free(old, deleting=True)
    for run in (steps, after(pve, FIRST, LOST, edited(LOST, {"rollout.batch": 2}))):
        found = check(run, creating=[])
        assert all(line.startswith("warning: ") for line in found)
        (left,) = [line for line in found if "lost host" in line]
        assert ": 822; " in left and ("qm destroy" if back else "rm /etc/pve/nodes/pve2/qemu-server/") in left
    assert not pve.calls_to("pve2")


def test_a_host_that_is_back_in_service_is_searched_for_earlier_machines(pve):
    plant(pve, FIRST, "lab-work-2")
    found = check(after(pve, FIRST, LOST, edited(FIRST, {"rollout.batch": 2})), creating=[])
    assert any("VM 822 (lab-work-2, on pve2) is an earlier machine" in line for line in found)


def test_a_vm_that_was_moved_to_the_lost_host_blocks_with_the_way_out(pve):
    plant(pve, FIRST, "lab-work-1")
    pve.migrate("lab-work-1", "pve2")
    found = check(after(pve, FIRST, LOST), creating=[])
    assert any(re.match(r"lab-work-1: .* moved to pve2, which is lost; set .*lab-work-1.vmId", line) for line in found)


def test_a_vm_that_ha_restarted_elsewhere_is_not_deleted_unasked(pve):
    plant(pve, FIRST, "lab-work-2")
    pve.migrate("lab-work-2", "pve3")
    (found,) = check(after(pve, FIRST, LOST), creating=[])
    assert re.match(r"lab-work-2: is planned on the lost host pve2, but .*pin its `host` to pve3", found)
    assert check(after(pve, FIRST, edited(LOST, {"rollout.allowDataLoss": ["lab-work-2"]})), creating=[]) == []


def test_a_plugin_without_the_escort_blocks_only_what_it_would_get_wrong(pve, monkeypatch):
    monkeypatch.setenv("PULUMI_HOME", str(pve.folder))
    assert check(after(pve, FIRST, edited(FIRST, {"rollout.batch": 2})), creating=[]) == []
    assert re.match(r"Pulumi's Proxmox plugin.*; run `make setup`", check(after(pve, FIRST, LOST), creating=[])[0])


def machines(pve, folder, edits=()):
    """Made by the whole program, with the real deeds and no other step."""
    project = Project(folder, edited(MACHINES, dict(edits)), stack="lab")
    pve.connect(project)
    project.set("proxmox.endpoint", [pve.endpoint_of(host) for host in HOSTS])
    project.up_without_steps(deeds=True)
    return project


def recorded(project):
    job = read_history(project.resources()).job
    proxmox = job.plan.proxmox.model_copy(update={"ca_file": str(project.folder / job.plan.proxmox.ca_file)})
    run = job.run.model_copy(update={"plan": job.plan.model_copy(update={"proxmox": proxmox})})
    return Proxmox(job.model_copy(update={"run": run, "credentials": Credentials(proxmox_token=TOKEN)}))


def test_destroy_follows_a_moved_vm_and_skips_a_lost_host_that_had_the_first_url(pve, tmp_path):
    project = machines(pve, tmp_path / "project")
    pve.migrate("lab-work-2", "pve3")
    pve.switch_off("pve1")
    since = len(pve.requests)
    project.set("proxmox.lostHosts", ["pve1"])
    project.destroy()
    assert list(pve.vms) == [821] and not pve.calls_to("pve1", since)


@pytest.mark.slow
def test_the_provider_undoes_nothing_and_follows_each_vm_through_the_loss_of_a_host(pve, tmp_path):
    pve.mappings["gpu"] = HOSTS * 3
    settings = {"pool": "k8s", "disk": {"cache": "writeback", "backup": False}}
    project = machines(pve, tmp_path / "project", {"proxmox.vm": settings, "pools.work.disks.old.size": "5Gi"})
    steps = recorded(project)
    assert not any(map(steps.pending, steps.plan.nodes)) and {vm.pool for vm in pve.vms.values()} == {"k8s"}

    pve.attach_csi_disk("lab-work-2", "ceph")
    edits = {"disks": {"new": {"size": "9Gi"}}, "nics": [{"bridge": "vmbr1"}], "devices": [{"mapping": "gpu"}]}
    project.config["pools"]["work"] |= edits | {"nodes": {"lab-work-2": {"host": "pve3", "datastore": "local-lvm"}}}
    project.config["pools"]["work"]["hosts"], project.config["proxmox"]["vm"] = HOSTS, {}
    project.set("rollout.allowDataLoss", [node.name for node in steps.plan.nodes])
    project.up_without_steps(deeds=True)
    steps = recorded(project)
    for node in steps.plan.nodes:
        steps.update(node)
        steps.migrate(node)
        steps.restart(node)
        assert not steps.pending(node) and not steps.misplaced(node)
    configs, since = {vm.id: dict(vm.config) for vm in pve.vms.values()}, len(pve.requests)
    project.assert_no_changes(refresh=True)
    assert {vm.id: vm.config for vm in pve.vms.values()} == configs and pve.vms[822].host == "pve3"

    # The provider's one update.
    pve.power_off("lab-work-3")
    project.pulumi("refresh", "--yes", "--skip-preview", "--target", "**::lab-work-3")
    project.up_without_steps(deeds=True)
    assert pve.vms[823].running and {vm.id: vm.config for vm in pve.vms.values()} == configs

    # The state still has lab-work-2 on pve2.
    pve.switch_off("pve1")
    project.assert_no_changes()
    since = len(pve.requests)
    project.set("proxmox.lostHosts", ["pve1"])
    project.set("pools.work.nodes.lab-work-2.generation", 2)
    project.preview("--refresh")
    project.up_without_steps(deeds=True)
    assert {vm.id: vm.host for vm in pve.vms.values()} == {821: "pve1", 822: "pve3", 823: "pve3", 1000821: "pve2"}
    assert pve.vms[822].config["smbios1"] != configs[822]["smbios1"]
    project.pulumi("refresh", "--yes", "--skip-preview")
    project.assert_no_changes()
    assert "still has VMs, which would start if it came back: 821" in project.kubewright("doctor", check=False).stdout
    project.destroy()
    assert list(pve.vms) == [821] and not pve.calls_to("pve1", since)
