"""Disks, cards, devices and VM settings that come to a running VM, and leave it again."""

import threading

import pytest

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.load import parse
from kubewright.operations.reporting.findings import Pending
from tests.proxmox.bench import LINUX, after, edited, plant
from tests.proxmox.double.state import options

WORKER = "lab-work-1"
DATA = edited(LINUX, {"pools.work.disks": {"data": {"size": "100Gi"}}})
CONSENT = {"rollout.allowDataLoss": [WORKER, "lab-work-2"]}


def worker(pve, *configs, failed=0):
    steps = after(pve, *configs, failed=failed)
    return steps, steps.plan.node(WORKER)


def own_volumes(pve):
    return [volume for volume in pve.volumes() if "vm-821-" in volume]


def happened(pve):
    return [event.what for event in pve.timeline]


def test_a_disk_and_a_card_are_plugged_in_once_beside_what_others_attached(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.attach_csi_disk(WORKER)
    pve.edit(WORKER, virtio1="local-lvm:5,serial=mine", net1="virtio,bridge=vmbr1")
    before = dict(vm.config)
    steps, node = worker(pve, LINUX, edited(DATA, {"pools.work.nics": [{"bridge": "vmbr1", "vlan": 7}]}))
    assert steps.pending(node) == Pending(live=("new disk data", "new card on vmbr1"))
    steps.update(node)
    steps.update(node)
    assert vm.config == before | {
        "virtio2": "local-zfs:vm-821-disk-1,discard=on,iothread=1,serial=data,size=100G",
        "net2": f"virtio={node.nics[0].mac},bridge=vmbr1,tag=7",
    }
    assert not steps.pending(node) and not happened(pve) and len(own_volumes(pve)) == 3


def test_a_step_that_meets_the_task_of_a_killed_one_adds_no_second_disk(pve):
    vm, pve.delays["qmconfig"] = plant(pve, LINUX, WORKER), 0.3
    runs = [worker(pve, LINUX, DATA) for _ in range(2)]
    threads = [threading.Thread(target=steps.update, args=[node]) for steps, node in runs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(request.method == "POST" for request in pve.requests) == 2, "they did not meet"
    assert len(own_volumes(pve)) == 2 and "unused0" not in vm.config


@pytest.mark.parametrize("why", ["it is switched off", "it fails"])
def test_without_hot_plug_a_disk_comes_with_a_restart(pve, why):
    vm = plant(pve, LINUX, WORKER)
    steps, node = worker(pve, LINUX, DATA)
    if why == "it fails":
        pve.failing["hotplug"] = "error on hot-plugging device 'virtio1'"
        with pytest.raises(KubewrightError, match=r"new disk data could not be plugged .*error on hot.*up` again"):
            steps.update(node)
    else:
        pve.edit(WORKER, hotplug="network")
    assert steps.pending(node) == Pending(disruptive=("new disk data",))
    steps.update(node)
    steps.restart(node)
    assert vm.guest.boots[-1].disks["virtio1"] == ("data", 100) and len(own_volumes(pve)) == 2
    assert not steps.pending(node)


def test_only_what_the_stack_file_took_back_is_removed_and_only_by_a_restart(pve):
    pve.mappings |= {"gpu": ["pve1", "pve2"] * 3, "mine": ["pve1", "pve2"]}
    both = {"nics": [{"bridge": "vmbr1"}, {"bridge": "vmbr0"}], "devices": [{"mapping": "gpu"}] * 2}
    first = edited(DATA, {f"pools.work.{key}": value for key, value in both.items()})
    vm = plant(pve, first, WORKER)
    pve.attach_csi_disk(WORKER)
    pve.edit(WORKER, virtio2="local-lvm:5,serial=mine", net3="virtio,bridge=vmbr1")
    vm.config["hostpci2"] = "mapping=mine"
    before = dict(vm.config)
    steps, node = worker(pve, first, edited(LINUX, CONSENT | {f"pools.work.{k}": v[1:] for k, v in both.items()}))
    mac = options(before["net1"])["virtio"]
    assert steps.pending(node) == Pending(disruptive=("disk data deleted", f"card {mac} removed", "device gpu removed"))
    steps.update(node)
    assert vm.config == before
    steps.restart(node)
    steps.restart(node)
    assert vm.config == {key: value for key, value in before.items() if key not in ("virtio1", "net1", "hostpci1")}
    assert not steps.pending(node) and len(own_volumes(pve)) == 2 and any("pvc" in it for it in pve.volumes())


def test_a_disk_that_a_failed_run_added_is_kept_without_consent(pve):
    vm = plant(pve, DATA, WORKER)
    steps, node = worker(pve, LINUX, DATA, LINUX, failed=1)
    pve.power_off(WORKER)
    steps.start(node)
    assert steps.pending(node) == Pending(disruptive=("disk data detached, and kept as an unused disk",))
    steps.restart(node)
    assert vm.config["unused0"] == "local-zfs:vm-821-disk-1" and len(own_volumes(pve)) == 2
    assert not steps.pending(node)


@pytest.mark.parametrize(("by_hand", "said"), [({"protection": 1}, "can lose no disk"), ({"parent": "a"}, "snapshots")])
def test_what_keeps_a_disk_is_named_before_the_drain(pve, by_hand, said):
    plant(pve, DATA, WORKER).config |= by_hand
    steps, node = worker(pve, DATA, edited(LINUX, CONSENT))
    with pytest.raises(KubewrightError, match=said):
        steps.require_free(node, deleting=False)


def test_a_device_and_a_changed_card_come_with_a_restart_or_are_taken_back(pve):
    first = edited(LINUX, {"pools.work.nics": [{"bridge": "vmbr1"}]})
    vm = plant(pve, first, WORKER)
    before = dict(vm.config)
    edits = {"pools.work.nics": [{"bridge": "vmbr1", "mtu": 1400}], "pools.work.devices": [{"mapping": "gpu"}]}
    steps, node = worker(pve, first, edited(LINUX, edits))
    assert steps.pending(node) == Pending(disruptive=(f"card {node.nics[0].mac} changed", "new device gpu"))
    with pytest.raises(KubewrightError, match=r"does not start with .*new device gpu.*runs again as it was"):
        steps.restart(node)
    assert vm.running and vm.config == before
    pve.mappings["gpu"] = [vm.host]
    steps.restart(node)
    assert vm.config["hostpci0"] == "mapping=gpu,pcie=1,rombar=1" and "mtu=1400" in vm.config["net1"]
    assert not steps.pending(node)


def test_a_pools_vm_settings_come_and_go(pve):
    vm, other = plant(pve, DATA, WORKER), plant(pve, DATA, "lab-control-1")
    slot = pve.attach_csi_disk(WORKER)
    before = dict(vm.config)
    own = {"cpuType": "host", "tags": ["web"], "startupOrder": 2, "pool": "k8s", "disk": {"cache": "writeback"}}
    second = edited(DATA, {"pools.work.vm": own, "proxmox.vm.disk.backup": False})
    steps, node = worker(pve, DATA, second)
    steps.update(node)
    assert (vm.pool, vm.config["tags"], vm.config["startup"]) == ("k8s", "kubewright;lab;web", "order=2")
    assert "backup=0" in vm.config["virtio1"] and not vm.pending and not happened(pve)
    assert steps.pending(node) == Pending(
        disruptive=(
            "CPU type x86-64-v2-AES -> host",
            "disk: cache none -> writeback",
            "disk data: cache none -> writeback",
        )
    )
    steps.restart(node)
    assert all("backup=0,cache=writeback" in vm.config[key] for key in ("virtio0", "virtio1"))
    assert not steps.pending(node) and vm.config[slot] == before[slot]
    assert steps.pending(steps.plan.node(other.name)) == Pending(live=("disk: backup 1 -> 0",))

    steps, node = worker(pve, second, edited(second, {"pools.work.vm.pool": "other"}))
    steps.update(node)
    assert vm.pool == "other"
    steps, node = worker(pve, edited(second, {"pools.work.vm.pool": "other"}), DATA)
    steps.update(node)
    steps.restart(node)
    assert vm.config | {"cpu": ""} == before | {"cpu": "", "tags": "kubewright;lab"} and vm.pool is None
    assert not steps.pending(node) and pve.pools == {"k8s", "other"}


def test_settings_that_the_stack_file_never_had_stay_as_people_set_them(pve):
    vm = plant(pve, LINUX, WORKER)
    vm.config |= {"virtio0": vm.config["virtio0"] + ",backup=0,cache=unsafe", "startup": "order=9"}
    vm.pool = "theirs"
    once = {"startupOrder": 2, "pool": "k8s", "disk": {"cache": "writeback"}}
    steps, node = worker(pve, edited(LINUX, {"proxmox.vm": once}), LINUX)
    assert not steps.pending(node)


@pytest.mark.parametrize(
    ("edits", "problem"),
    [
        ({"proxmox.vm.disk.ssd": True}, "proxmox.vm.disk.ssd: unknown key; .*virtio disks, which have no ssd flag"),
        ({"pools.work.vm.disk.discard": True}, "pools.work.vm.disk.discard: unknown key; the disks always discard"),
        ({"pools.work.vm.disk.cache": "fast"}, "pools.work.vm.disk.cache: fast .*writeback"),
        ({"proxmox.vm.pool": "a/b"}, "proxmox.vm.pool: a/b is not a pool's name"),
        ({"proxmox.endpoint": []}, "proxmox.endpoint: a list is empty; give at least one URL"),
        ({"proxmox.endpoint": ["pve1", "https://pve2/x"]}, r"proxmox.endpoint\[1\]: .* has a path"),
        ({"proxmox.lostHosts": ["pve1"]}, "proxmox.endpoint: .* is on a host in proxmox.lostHosts; list the URLs"),
    ],
)
def test_a_bad_setting_is_named(edits, problem):
    with pytest.raises(ConfigError, match=problem):
        parse(edited(LINUX, edits), "lab")
