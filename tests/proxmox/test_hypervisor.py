"""What the steps do to VMs and images, against the double."""

import base64
import hashlib
import re
import threading

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import together
from tests.proxmox.bench import IDENTITY, LINUX, TALOS, URL, after, edited, hypervisor, plant
from tests.proxmox.double.cluster import QCOW2
from tests.proxmox.double.state import options

DATA = edited(LINUX, {"pools.work.disks": {"data": {"size": "100Gi"}}})
WORKER = "lab-work-1"


def worker(pve, config, edits=()):
    steps = hypervisor(pve, edited(config, dict(edits)))
    return steps, steps.plan.node(WORKER)


def writes(pve):
    return [
        (one.method, one.path.rpartition("/821/")[2], {key: it for key, it in one.params.items() if key != "digest"})
        for one in pve.requests
        if one.method != "GET"
    ]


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
        ("POST", "config", {"tags": "kubewright;lab;web", "startup": "order=3"}),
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


def test_tags_that_people_added_stay(pve):
    vm = plant(pve, LINUX, WORKER)
    vm.config["tags"] = "Backup;kubewright;lab"  # a datacenter can be told to keep the case
    steps, node = worker(pve, LINUX)
    assert not steps.pending(node)
    steps, node = worker(pve, LINUX, {"proxmox.vm.tags": ["web"]})
    steps.update(node)
    assert writes(pve) == [("POST", "config", {"tags": "Backup;kubewright;lab;web"})] and not steps.pending(node)


@pytest.mark.parametrize("meanwhile", ["nothing", "a failed run", "a hold"])
def test_a_tag_that_leaves_the_stack_file_leaves_the_vm(pve, meanwhile):
    first, last = (edited(LINUX, {"proxmox.vm.tags": tags}) for tags in (["old", "web"], ["web"]))
    between = {"nothing": [], "a failed run": [last], "a hold": [edited(last, {"rollout.hold": [WORKER]})]}[meanwhile]
    vm = plant(pve, LINUX, WORKER)
    vm.config["tags"] = "kubewright;lab;mine;old;web"
    steps = after(pve, first, *between, last, failed=meanwhile == "a failed run")
    steps.update(steps.plan.node(WORKER))
    assert vm.config["tags"] == "kubewright;lab;mine;web"


@pytest.mark.parametrize("was_on", [True, False])
def test_a_change_with_which_the_vm_does_not_start_is_taken_back(pve, was_on):
    vm = plant(pve, TALOS, WORKER)
    before, vm.running, pve.hosts[vm.host].too_new = dict(vm.config), was_on, ("x86-64-v4",)
    edits = {"proxmox.vm.cpuType": "x86-64-v4", "cluster.talos.extensions": ["qemu-guest-agent"]}
    steps, node = worker(pve, TALOS, edits)
    with pytest.raises(KubewrightError, match=r"with CPU type .* -> x86-64-v4.*QEMU exited.*runs again as it was"):
        (steps.restart if was_on else steps.start)(node)
    assert vm.running and vm.config == before
    steps, node = worker(pve, TALOS)
    assert not steps.pending(node)


def test_a_revert_starts_a_vm_that_an_edit_left_off(pve):
    vm = plant(pve, LINUX, WORKER)
    pve.power_off(WORKER)
    pve.edit(WORKER, net0=vm.config["net0"] + ",mtu=9000")
    steps, node = worker(pve, LINUX)
    steps.start(node)
    assert vm.running and not steps.pending(node)


def test_a_held_node_is_started_as_it_is(pve):
    plant(pve, LINUX, WORKER).running = False
    steps, node = worker(pve, LINUX, {"network.mtu": 1400, "rollout.hold": [WORKER]})
    steps.start(node)
    assert [what for _, what, _ in writes(pve)] == ["status/start"]


OBSTACLES = {
    "MTU": ({"network.mtu": 9000}, {}, False, "network.mtu: 9000 is more than the 1500 of vmbr0"),
    "CPU type": ({"proxmox.vm.cpuType": "epyc"}, {}, False, "proxmox.vm.cpuType: pve. knows no epyc"),
    "balloon": ({"profiles.small.memory": "2Gi"}, {"balloon": 3072}, False, "`qm set 821 --delete balloon`"),
    "vcpus": ({"pools.work.cpu": 1}, {"vcpus": 2}, False, "`qm set 821 --delete vcpus`"),
    "protection": ({}, {"protection": 1}, True, "`qm set 821 --protection 0`"),
    "protected claim": ({}, {"protection": 1, "scsi1": "ceph:vm-9999-pvc-1"}, False, "detach.*--protection 0"),
    "lock": ({"rollout.timeout": 1}, {"lock": "backup"}, False, r"locked \(backup\).*`qm unlock 821`"),
}


@pytest.mark.parametrize(("edits", "by_hand", "deleting", "expected"), OBSTACLES.values(), ids=OBSTACLES)
def test_an_obstacle_is_named_while_the_node_still_works(pve, edits, by_hand, deleting, expected):
    plant(pve, LINUX, WORKER).config |= by_hand
    steps, node = worker(pve, LINUX, edits)
    with pytest.raises(KubewrightError, match=expected):
        steps.require_free(node, deleting)
    assert not writes(pve)


def test_what_is_no_obstacle(pve):
    steps, node = worker(pve, LINUX, {"network.mtu": 9000})
    steps.require_free(node, deleting=True)  # it has gone already
    vm = plant(pve, LINUX, WORKER)
    steps.require_free(node, deleting=True)  # it need not start again
    vm.config["protection"], pve.hosts[vm.host].mtus["vmbr0"] = 1, 9000
    steps.require_free(node, deleting=False)
    steps.restart(node)
    assert not steps.pending(node)


@pytest.mark.parametrize("action", ["update", "restart", "start", "remove", "require_free"])
def test_a_backups_lock_is_waited_out(pve, action):
    vm = plant(pve, LINUX, WORKER)
    vm.config["lock"], vm.running = "backup", action != "start"
    steps, node = worker(pve, LINUX, {"profiles.small.disk": "60Gi"})
    arguments = {"remove": [steps.occupant(node)], "require_free": [node, False]}.get(action, [node])
    threading.Timer(0.3, vm.config.pop, ["lock"]).start()
    getattr(steps, action)(*arguments)
    assert "lock" not in vm.config and bool(writes(pve)) == (action != "require_free")


def test_a_hibernated_vm_is_woken_before_it_is_changed(pve):
    vm = plant(pve, LINUX, WORKER)
    vm.config["lock"], vm.running = "suspended", False
    steps, node = worker(pve, LINUX, {"profiles.small.cpu": 3})
    steps.require_free(node, deleting=False)
    steps.restart(node)
    assert [event.what for event in pve.timeline] == ["start", "shutdown", "start"] and vm.cpu == 3


def test_a_protected_leftover_is_not_stopped(pve):
    vm = plant(pve, LINUX, WORKER)
    vm.config["protection"] = 1
    steps, node = worker(pve, LINUX)
    with pytest.raises(KubewrightError, match="--protection 0"):
        steps.remove(steps.occupant(node))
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
