"""Moving a VM or one of its disks. It follows qemu-server's API2/Qemu.pm and QemuMigrate.pm."""

import re
import threading

from tests.proxmox.double.config import shelve
from tests.proxmox.double.qemu import VM, find
from tests.proxmox.double.server import route
from tests.proxmox.double.state import Refusal, bad_parameter, options, print_options


def _storage(volid):
    return volid.partition(":")[0]


def _devices(vm):
    """The mapping of each passed-through device, or None."""
    passed = {key: value for key, value in vm.config.items() if re.fullmatch(r"(hostpci|usb)\d+", key)}
    return {key: options(value).get("mapping") for key, value in passed.items()}


def _unmapped_on(pve, vm, host):
    return [key for key, name in _devices(vm).items() if name and host not in pve.mappings.get(name, ())]


def _local(pve, vm):
    return {key: volid for key, volid in vm.volumes().items() if not pve.storages[_storage(volid)].shared}


def _require_storage(pve, host, storage):
    if storage not in pve.storages or not pve.has_storage(host, storage):
        raise Refusal(f"storage '{storage}' is not available on node '{host}'")


def _relocate(pve, vm, key, host, storage):
    parts = options(vm.config[key])
    old, shelf = parts["file"], pve.shelf(host, storage)
    volume = pve.shelf(vm.host, _storage(old)).pop(old)
    if old.endswith("-cloudinit"):
        shelf[new := f"{storage}:{old.partition(':')[2]}"] = volume
    else:
        new = shelve(shelf, storage, vm, volume)
    vm.config[key] = print_options(parts | {"file": new}, "file")


@route("GET", f"{VM}/migrate", "target")
def preconditions(pve, call):
    vm = find(pve, call, "VM.Migrate")
    vm.check_lock()
    barred = {}
    for host in pve.hosts.keys() - {vm.host}:
        storages = sorted({_storage(it) for it in vm.volumes().values() if not pve.has_storage(host, _storage(it))})
        found = {"unavailable_storages": storages, "unavailable-resources": _unmapped_on(pve, vm, host)}
        barred[host] = {key: value for key, value in found.items() if value}
    mapped = {
        key: {"name": name} | ({"live-migration": 1} if name in pve.live_mappings else {})
        for key, name in _devices(vm).items()
        if name
    }
    return {
        "running": int(vm.running),
        "allowed_nodes": sorted(host for host, reasons in barred.items() if not reasons),
        "not_allowed_nodes": barred,
        "local_disks": [
            {"volid": volid, "size": pve.volume(vm.host, volid).size, "is_unused": int(key.startswith("unused"))}
            | {"cdrom": int("media=cdrom" in vm.config[key])}
            for key, volid in _local(pve, vm).items()
        ],
        "local_resources": [
            key for key, name in _devices(vm).items() if not name or (vm.running and name not in pve.live_mappings)
        ],
        "mapped-resources": sorted(mapped),
        "mapped-resource-info": mapped,
    }


@route("POST", f"{VM}/migrate", "target|online|with-local-disks|targetstorage")
def migrate(pve, call):
    vm, target = find(pve, call, "VM.Migrate"), call.params["target"]
    if target == vm.host:
        raise bad_parameter("target", "target is local node.")
    if target not in pve.hosts:
        raise Refusal(f"no such cluster node '{target}'")
    vm.check_lock()
    if vm.running and call.params.get("online") != "1":
        raise Refusal("can't migrate running VM without --online")
    pairs = [pair.rpartition(":") for pair in call.params.get("targetstorage", "").split(",") if pair]
    storages = {source: storage for source, _, storage in pairs}
    for storage in storages.values():
        call.need(f"/vms/{vm.id}", "VM.Config.Disk")
        call.need(f"/storage/{storage}", "Datastore.AllocateSpace")
        _require_storage(pve, target, storage)
    for volid in vm.volumes().values() if not storages else ():
        _require_storage(pve, target, _storage(volid))
    if vm.ha:  # which passes on neither the storages nor a failure
        later = threading.Timer(0.3, _carry_out, (pve, vm, target, {}, True))
        return pve.task(call, "hamigrate", vm.id, later.start)
    vm.config["lock"] = "migrate"

    def work():
        try:
            _carry_out(pve, vm, target, storages, call.params.get("with-local-disks") == "1")
        finally:
            vm.config.pop("lock")

    return pve.task(call, "qmigrate", vm.id, work)


def _carry_out(pve, vm, target, storages, with_local_disks):
    with pve.lock:
        devices, local = _devices(vm), _local(pve, vm)
        if raw := [key for key, name in devices.items() if not name]:
            raise Refusal(f"can't migrate VM which uses local devices: {', '.join(raw)}")
        if missing := _unmapped_on(pve, vm, target):
            raise Refusal(f"can't migrate to '{target}': missing mapped devices {', '.join(missing)}")
        if vm.running and (fixed := [f"{key}:{it}" for key, it in devices.items() if it not in pve.live_mappings]):
            raise Refusal(f"can't live migrate running VM which uses following mapped devices: {', '.join(fixed)}")
        # A disk on shared storage stays where it is, whatever the map says.
        goals = {key: _storage(volid) for key, volid in vm.volumes().items()}
        goals |= {key: storages.get(goals[key], storages.get("", goals[key])) for key in local}
        for storage in goals.values():
            _require_storage(pve, target, storage)
        if not pve.hosts[target].online:
            raise Refusal("Can't connect to destination address using public key")
        foreign = any(pve.volume(vm.host, volid).owner != vm.id for volid in local.values())
        bridges = {options(value)["bridge"] for key, value in vm.config.items() if re.fullmatch(r"net\d+", key)}
        live_fault = (local and ("parent" in vm.config or not with_local_disks)) or bridges - {
            *pve.hosts[target].bridges
        }
        if foreign or "migration" in pve.failing or (vm.running and live_fault):
            raise Refusal("migration aborted")
        for key in local:
            _relocate(pve, vm, key, target, goals[key])
        vm.host = target
        pve.record(vm.name, "live migration" if vm.running else "migration")
        if vm.running:
            pve.tell_guest(vm)


@route("POST", f"{VM}/move_disk", "disk|storage|delete")
def move_disk(pve, call):
    """Its task holds the config's file lock, and sets no `lock`."""
    vm, key, storage = find(pve, call, "VM.Config.Disk"), call.params["disk"], call.params["storage"]
    assert call.params.get("delete") == "1", "the double keeps no source"
    call.need(f"/storage/{storage}", "Datastore.AllocateSpace")
    vm.check_lock()
    if key not in vm.volumes():
        raise Refusal(f"disk '{key}' does not exist")
    if _storage(vm.volumes()[key]) == storage:
        raise Refusal("you can't move to the same storage with same format")
    _require_storage(pve, vm.host, storage)
    if "parent" in vm.config:
        raise Refusal("you can't move a disk with snapshots and delete the source")
    busy = any(result is None and f":qmmove:{vm.id}:" in upid for upid, result in pve.tasks.items())

    def work():
        if busy:
            raise Refusal(f"can't lock file '/var/lock/qemu-server/lock-{vm.id}.conf' - got timeout")
        with pve.lock:
            _relocate(pve, vm, key, vm.host, storage)
        pve.record(vm.name, f"move of {key}")

    return pve.task(call, "qmmove", vm.id, work)
