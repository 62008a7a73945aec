"""What the steps do to VMs and images, against the double."""

import base64
import hashlib
import re

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.operations.progress import together
from kubewright.operations.reports import Pending
from tests.proxmox.bench import IDENTITY, LINUX, TALOS, URL, edited, hypervisor, plant
from tests.proxmox.double.cluster import QCOW2
from tests.proxmox.double.state import options

DATA = edited(LINUX, {"pools.work.disks": {"data": {"size": "100Gi"}}})
WORKER = "lab-work-1"


def worker(pve, config, edits=()):
    steps = hypervisor(pve, edited(config, dict(edits)))
    return steps, steps.plan.node(WORKER)


def writes(pve):
    return [(one.method, one.path.rpartition("/821/")[2], one.params) for one in pve.requests if one.method != "GET"]


def test_disks_grow_and_tags_change_while_it_runs_and_a_csi_disk_is_left_alone(pve):
    vm = plant(pve, DATA, WORKER)
    slot = pve.attach_csi_disk(WORKER)
    claim = vm.config[slot]
    edits = {"profiles.small.disk": "60Gi", "pools.work.disks.data.size": "1Ti", "proxmox.vm.tags": ["Web"]}
    steps, node = worker(pve, DATA, edits | {"proxmox.vm.startupOrder": 3})
    assert steps.pending(node) == Pending(
        live=(
            "disk 40 -> 60 GiB",
            "disk data 100 -> 1024 GiB",
            "tags -> kubewright, lab, web",
            "start-up order none -> 3",
        )
    )
    steps.update(node)
    steps.update(node)
    assert writes(pve) == [
        ("PUT", "config", {"tags": "kubewright;lab;web", "startup": "order=3"}),
        ("PUT", "resize", {"disk": "virtio0", "size": "60G"}),
        ("PUT", "resize", {"disk": "virtio1", "size": "1024G"}),
    ]
    assert not steps.pending(node) and vm.config[slot] == claim and not pve.timeline


def test_disruptive_changes_wait_for_the_restart_and_keep_what_people_added(pve):
    vm = plant(pve, TALOS, WORKER)
    pve.edit(WORKER, net0=vm.config["net0"] + ",firewall=1", net1="virtio,bridge=vmbr1")
    edits = {"profiles.small.cpu": 4, "profiles.small.memory": "2Gi", "proxmox.vm.cpuType": "host", "network.mtu": 1400}
    steps, node = worker(pve, TALOS, edits | {"cluster.talos.extensions": ["qemu-guest-agent"]})
    steps.update(node)
    assert not writes(pve)
    assert steps.pending(node).disruptive == (
        "CPUs 2 -> 4",
        "memory 4096 -> 2048 MiB",
        "CPU type x86-64-v2-AES -> host",
        "guest agent on",
        "MTU default -> 1400",
    )
    steps.restart(node)
    assert [what for _, what, _ in writes(pve)] == ["status/shutdown", "config", "status/start"]
    assert (vm.guest.boots[-1].cpu, vm.guest.boots[-1].memory_mib) == (4, 2048)
    assert options(vm.config["net0"]).items() >= {"mtu": "1400", "firewall": "1"}.items() and "net1" in vm.config
    assert not steps.pending(node)


def test_a_value_that_is_only_staged_still_needs_the_restart(pve):
    plant(pve, LINUX, WORKER)
    pve.edit(WORKER, memory="8192")
    steps, node = worker(pve, LINUX, {"profiles.small.memory": "8Gi"})
    assert steps.pending(node) == Pending(disruptive=("memory 4096 -> 8192 MiB",))
    steps.restart(node)
    assert not steps.pending(node)


def test_a_staged_value_that_the_plan_lacks_is_taken_back_with_no_restart(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.edit(WORKER, memory="512", ostype="other")
    steps, node = worker(pve, LINUX)
    assert steps.pending(node) == Pending(live=("a change of memory by hand is waiting for a restart",))
    steps.update(node)
    assert vm.pending == {"ostype": "other"} and not pve.timeline


def test_a_restart_that_was_killed_after_the_shutdown_is_finished(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.power_off(WORKER)
    steps, node = worker(pve, LINUX, {"profiles.small.cpu": 3})
    assert steps.pending(node).disruptive == ("it is powered off", "CPUs 2 -> 3")
    steps.restart(node)
    steps.start(node)
    assert (vm.running, vm.cpu, [event.what for event in pve.timeline]) == (True, 3, ["stop", "start"])


def test_a_refused_change_leaves_the_node_running(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.revoke("VM.Config.Memory")
    steps, node = worker(pve, LINUX, {"profiles.small.memory": "8Gi"})
    with pytest.raises(KubewrightError, match=r"\(/vms/821, VM.Config.Memory\); grant that to kubewright@pve!pulumi"):
        steps.restart(node)
    assert vm.running


def test_a_vm_is_followed_to_another_host_and_missed_when_it_has_gone(pve):
    plant(pve, LINUX, WORKER)
    steps, node = worker(pve, LINUX)
    assert not steps.pending(node)
    pve.migrate(WORKER, "pve3")
    steps.restart(node)
    assert steps.inventory()[WORKER].host == "pve3"
    pve.delete(WORKER)
    with pytest.raises(KubewrightError, match="VM 821 does not exist; run `pulumi up --refresh`"):
        steps.pending(node)


def other_cluster(vm):
    mark = base64.b64encode(str(Mark("0123456789ab", WORKER, "1")).encode()).decode()
    vm.config["smbios1"] = vm.config["smbios1"].replace(options(vm.config["smbios1"])["family"], mark)


@pytest.mark.parametrize("disguise", [other_cluster, lambda vm: vm.config.pop("smbios1")])
def test_nothing_is_done_to_a_vm_without_our_mark(pve, disguise):
    vm = plant(pve, LINUX, WORKER)
    steps, node = worker(pve, LINUX, {"profiles.small.disk": "60Gi"})
    machine = steps.occupant(node)
    disguise(vm)
    vm.config["description"] = str(IDENTITY.mark(node))
    for action in (steps.occupant, steps.pending, steps.update, steps.restart, steps.start):
        with pytest.raises(KubewrightError, match=r"VM 821 \(lab-work-1, on pve\d\)"):
            action(node)
    steps.remove(machine)
    assert steps.inventory() == {} and not writes(pve)


def test_the_inventory_has_leftovers_and_no_clone(pve):
    vm = plant(pve, LINUX, WORKER)
    plant(pve, edited(LINUX, {"pools.work.count": 3}), "lab-work-3")
    pve.add_stranger(5000, WORKER, smbios1=vm.config["smbios1"])
    pve.lagging = True
    steps = hypervisor(pve, LINUX)
    found = steps.inventory()
    assert {name: (one.handle, one.running) for name, one in found.items()} == {
        WORKER: ("821", True),
        "lab-work-3": ("823", True),
    }
    steps.remove(found["lab-work-3"])
    steps.remove(found["lab-work-3"])
    assert sorted(pve.vms) == [821, 5000] and not [volume for volume in pve.volumes() if "vm-823" in volume]


def test_a_machine_on_an_offline_host_is_off_and_not_gone(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.hosts[vm.host].online = False
    steps, node = worker(pve, LINUX)
    assert steps.inventory()[WORKER].running is False
    with pytest.raises(KubewrightError, match="bring that host back online"):
        steps.start(node)


@pytest.mark.parametrize(("shared", "downloads"), [(False, 2), (True, 1)])
def test_an_image_is_downloaded_once_per_storage(pve, shared, downloads):
    pve.storages["local"].shared, pve.delays["download"] = shared, 0.2
    pve.serve(URL, QCOW2)
    edits = {"pools.work.count": 8, "cluster.image.sha256": hashlib.sha256(QCOW2).hexdigest()}
    steps = hypervisor(pve, edited(LINUX, edits))
    assert not any(map(steps.has_image, steps.plan.nodes))
    together(steps.fetch_image, steps.plan.nodes)
    assert all(map(steps.has_image, steps.plan.nodes))
    assert len(pve.downloads) == len(writes(pve)) == downloads


@pytest.mark.parametrize(("served", "problem"), [(QCOW2 + b"tampered", "checksum mismatch"), (None, "download failed")])
def test_a_bad_download_is_not_kept(pve, served, problem):
    pve.serve(URL, served)
    steps, node = worker(pve, LINUX, {"cluster.image.sha256": hashlib.sha256(QCOW2).hexdigest()})
    with pytest.raises(KubewrightError, match=f"{problem}.*; check the image's URL and sha256"):
        steps.fetch_image(node)
    assert not pve.volumes()


def test_a_local_image_is_checked_and_uploaded(pve, tmp_path):
    data, path = QCOW2 + bytes(range(256)) * 9000, tmp_path / 'it\'s "$(my)"\nimage.img'
    path.write_bytes(data)
    steps, node = worker(
        pve, LINUX, {"cluster.image": {"path": str(path), "sha256": "a" * 64}, "proxmox.hosts": ["pve2"]}
    )
    digest = hashlib.sha256(data).hexdigest()
    with pytest.raises(KubewrightError, match=f"cluster.image.sha256: {re.escape(str(path))} has {digest}"):
        steps.fetch_image(node)
    assert not writes(pve)
    steps, node = worker(pve, LINUX, {"cluster.image": {"path": str(path)}, "proxmox.hosts": ["pve2"]})
    steps.fetch_image(node)
    assert [volume.data for volume in pve.shelf("pve2", "local").values()] == [data] and steps.has_image(node)
