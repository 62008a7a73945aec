"""Moving a VM to another host or datastore, and emptying a host."""

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.machines.proxmox import privileges
from tests.proxmox.bench import LINUX, after, edited, plant
from tests.proxmox.double.state import Storage
from tests.proxmox.test_findings import check

WORKER = "lab-work-1"
FIRST = edited(LINUX, {"proxmox.hosts": ["pve1", "pve2", "pve3"], "pools.work.disks": {"data": {"size": "100Gi"}}})
GPU = edited(FIRST, {"pools.work.nodes.lab-work-1.devices": [{"mapping": "gpu"}]})


def moved(config=FIRST, **own):
    return edited(config, {f"pools.work.nodes.{WORKER}.{key}": value for key, value in own.items()})


def worker(pve, *configs, failed=0):
    steps = after(pve, *configs, failed=failed)
    return steps, steps.plan.node(WORKER)


def move(steps, node):
    """In the rollout's order, and again, as after a kill."""
    assert steps.misplaced(node)
    steps.require_free(node, deleting=False)
    steps.require_movable(node)
    steps.migrate(node)
    assert not steps.misplaced(node)
    steps.migrate(node)


def happened(pve):
    return [event.what for event in pve.timeline]


def places(pve):
    return [volume.partition(":")[0] for volume in pve.volumes() if "vm-821-" in volume]


@pytest.fixture
def vm(pve):
    vm = plant(pve, FIRST, WORKER)
    assert vm.host == "pve1"
    return vm


@pytest.mark.parametrize(
    ("start", "goal", "place", "events"),
    [
        ("local-zfs", {"host": "pve3"}, "pve3/local-zfs", ["live migration"]),
        ("local-zfs", {"host": "pve3", "datastore": "tank"}, "pve3/tank", ["live migration"]),
        ("local-zfs", {"datastore": "local-lvm"}, "pve1/local-lvm", ["move", "move"]),
        ("local-zfs", {"host": "pve3", "datastore": "ceph"}, "shared/ceph", ["move", "move", "live migration"]),
        ("ceph", {"host": "pve3", "datastore": "tank"}, "pve3/tank", ["live migration", "move", "move"]),
    ],
)
def test_a_vm_moves_while_it_runs_and_leaves_a_shared_csi_volume_alone(pve, start, goal, place, events):
    pve.storages["tank"] = Storage("zfspool", {"images"}, nodes=("pve3",))
    first = moved(datastore=start)
    vm = plant(pve, first, WORKER)
    slot = pve.attach_csi_disk(WORKER, "ceph")
    claim = vm.config[slot]
    steps, node = worker(pve, first, moved(first, **goal))
    move(steps, node)
    assert [event.partition(" of ")[0] for event in happened(pve)] == events
    assert places(pve) == [place] * 2 and vm.config[slot] == claim and vm.running and not steps.pending(node)
    assert steps.inventory()[WORKER].host == node.host


@pytest.mark.parametrize("why", ["device", "CPU type", "snapshot", "device that goes"])
def test_where_proxmox_cannot_do_it_live_the_vm_is_stopped(pve, why):
    pve.mappings["gpu"] = ["pve1"] if why == "device that goes" else ["pve1", "pve3"]
    first = GPU if "device" in why else FIRST
    vm = plant(pve, first, WORKER)
    vm.config |= {"CPU type": {"cpu": "host"}, "snapshot": {"parent": "before"}}.get(why, {})
    move(*worker(pve, first, moved(GPU if why == "device" else FIRST, host="pve3")))
    assert happened(pve) == ["shutdown", "migration", "start"] and (vm.host, vm.running) == ("pve3", True)
    assert ("hostpci0" in vm.config) == (why == "device")


def test_a_device_that_can_migrate_does(pve):
    pve.mappings["gpu"], pve.live_mappings = ["pve1", "pve3"], {"gpu"}
    plant(pve, GPU, WORKER)
    move(*worker(pve, GPU, moved(GPU, host="pve3")))
    assert happened(pve) == ["live migration"]


TIES = {
    "CSI volume": (lambda pve, vm: pve.attach_csi_disk(WORKER), r"CSI volume local-zfs:vm-9999-pvc-\d+ .* on pve1"),
    "mapped device": (lambda pve, vm: vm.config.update(hostpci0="mapping=gpu"), r"device gpu \(hostpci0\) ties it"),
    "raw device": (lambda pve, vm: vm.config.update(usb0="host=1-2"), r"device host=1-2 \(usb0\) ties it to pve1"),
    "storage": (lambda pve, vm: setattr(pve.storages["local-zfs"], "nodes", ("pve1",)), "local-zfs, which pve3 lacks"),
    "bridge": (lambda pve, vm: vm.config.update(net1="virtio,bridge=dmz"), "net1 is on dmz, which pve3 lacks"),
    "privilege": (lambda pve, vm: pve.revoke("VM.Migrate"), "VM.Migrate.*grant that"),
}


@pytest.mark.parametrize(("tie", "named"), TIES.values(), ids=TIES)
def test_what_ties_it_down_is_named_before_anything_moves(pve, vm, tie, named):
    pve.mappings["gpu"] = ["pve1"]
    tie(pve, vm)
    steps, node = worker(pve, FIRST, moved(host="pve3"))
    with pytest.raises(KubewrightError, match=named):
        steps.require_movable(node)
    assert {request.method for request in pve.requests} == {"GET"}


def test_another_datastore_takes_the_old_role_and_minds_no_local_csi_volume(pve, vm):
    pve.revoke(*privileges.MIGRATE.privileges, *privileges.POOL.privileges)
    claim = vm.config[slot := pve.attach_csi_disk(WORKER)]
    steps, node = worker(pve, FIRST, moved(datastore="ceph"))
    assert check(steps, creating=[]) == []
    move(steps, node)
    assert vm.config[slot] == claim and places(pve) == ["shared/ceph"] * 2


def test_a_failed_move_leaves_it_running_where_it_was(pve, vm):
    pve.failing["migration"] = "out of space"
    steps, node = worker(pve, FIRST, moved(host="pve3"))
    with pytest.raises(KubewrightError, match="the migration to pve3 failed: migration aborted; see Task History"):
        steps.migrate(node)
    assert (vm.host, vm.running) == ("pve1", True)
    steps, node = worker(pve, FIRST, moved(host="pve3"), moved(host="pve1"), failed=1)
    assert not steps.misplaced(node)


@pytest.mark.parametrize(
    ("task", "path", "request_", "goal"),
    [
        ("qmigrate", "migrate", {"target": "pve3", "online": 1, "with-local-disks": 1}, {"host": "pve3"}),
        ("qmmove", "move_disk", {"disk": "virtio0", "storage": "ceph", "delete": 1}, {"datastore": "ceph"}),
    ],
)
def test_the_task_of_a_killed_step_is_waited_for(pve, vm, task, path, request_, goal):
    steps, node = worker(pve, FIRST, moved(**goal), moved(**goal), failed=1)
    pve.delays[task] = 0.4
    steps.api.call("POST", f"/nodes/pve1/qemu/821/{path}", request_)
    pve.delays.clear()
    steps.migrate(node)
    assert not steps.misplaced(node) and len(happened(pve)) == len(set(happened(pve))) and len(places(pve)) == 2


def test_a_move_that_was_killed_after_the_stop_is_finished_and_one_that_is_taken_back_undone(pve, vm):
    pve.power_off(WORKER)
    move(*worker(pve, FIRST, moved(host="pve3"), moved(host="pve3"), failed=1))
    assert (vm.host, vm.running) == ("pve3", True)
    move(*worker(pve, FIRST, moved(host="pve3"), moved(host="pve1"), failed=1))
    assert vm.host == "pve1"


def test_under_high_availability_the_arrival_is_awaited(pve, vm):
    vm.ha = True
    move(*worker(pve, FIRST, moved(host="pve3", datastore="local-lvm")))
    assert places(pve) == ["pve3/local-lvm"] * 2 and "shutdown" not in happened(pve)


def test_a_vm_that_someone_moved_stays_until_its_host_is_emptied(pve, vm):
    pve.migrate(WORKER, "pve3")
    for config in (edited(FIRST, {"profiles.small.cpu": 3}), moved(host="pve3")):
        steps, node = worker(pve, FIRST, config)
        assert not steps.misplaced(node)
    move(*worker(pve, FIRST, moved(datastore="local-lvm")))
    assert vm.host == "pve3"
    move(
        *worker(
            pve, moved(datastore="local-lvm"), edited(moved(datastore="local-lvm"), {"proxmox.maintenance": "pve3"})
        )
    )
    assert vm.host == "pve1"


def test_an_emptied_host_may_be_off_and_gets_its_nodes_back(pve):
    emptied = edited(FIRST, {"proxmox.maintenance": ["pve2"]})
    for node in after(pve, FIRST).plan.nodes:
        plant(pve, FIRST, node.name)
    steps = after(pve, FIRST, emptied)
    pve.hosts["pve2"].online = False
    assert [line.partition(";")[0] for line in check(steps, creating=[])] == ["the host pve2 is offline"]
    pve.hosts["pve2"].online = True
    assert check(steps, creating=[]) == []
    (node,) = filter(steps.misplaced, steps.plan.nodes)
    move(steps, node)

    pve.switch_off("pve2")
    since, grown = len(pve.requests), edited(emptied, {"pools.work.count": 5})
    steps = after(pve, FIRST, emptied, grown)
    new = [node for node in steps.plan.nodes if node.name in steps.job.run.creating]
    assert len(new) == 3 and check(steps, creating=new) == []
    for each in new:
        steps.fetch_image(each)
    assert all(machine.running for machine in steps.inventory().values()) and not pve.calls_to("pve2", since)

    pve.hosts["pve2"].online = True
    steps = after(pve, FIRST, emptied, FIRST)
    move(steps, steps.plan.node(node.name))
    assert pve.vm(node.name).host == "pve2"
