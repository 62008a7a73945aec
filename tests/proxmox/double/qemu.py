"""/nodes/{node}/qemu: the life of a VM."""

import re

from tests.proxmox.double import config, power
from tests.proxmox.double.server import route
from tests.proxmox.double.state import DRIVE, Refusal, Vm, bad_parameter, options, parse_size, print_options, print_size

VM = "/nodes/{node}/qemu/{vmid}"


def find(pve, call, *privileges, kind="qemu"):
    vm_id = int(call.parts["vmid"])
    if privileges:
        call.need(f"/vms/{vm_id}", *privileges)
    vm = pve.vms.get(vm_id)
    if not vm or vm.host != call.host or vm.kind != kind:
        raise Refusal(f"Configuration file 'nodes/{call.host}/qemu-server/{vm_id}.conf' does not exist")
    return vm


@route("POST", "/nodes/{node}/qemu", f"vmid|pool|{config.MODELLED}")
def create(pve, call):
    values = dict(call.params)
    vm = Vm(int(values.pop("vmid")), call.host, {"lock": "create"})
    call.need(f"/vms/{vm.id}", "VM.Allocate")
    vm.pool = values.pop("pool", None)
    if vm.pool and vm.pool not in pve.pools:
        raise Refusal(f"pool '{vm.pool}' does not exist", 403)
    config.authorize(pve, call, vm.id, values)
    if other := pve.vms.get(vm.id):
        raise Refusal(f"unable to create VM {vm.id} - VM {vm.id} already exists on node '{other.host}'")
    pve.vms[vm.id] = vm
    creating = sum(one.host == vm.host and one.config.get("lock") == "create" for one in pve.vms.values())
    pve.most_creates = max(pve.most_creates, creating)

    def work():
        try:
            with pve.lock:
                config.change(pve, vm, values)
                del vm.config["lock"]
        except Refusal as refusal:
            power.destroy(pve, vm, unreferenced=True)
            raise Refusal(f"unable to create VM {vm.id} - {refusal}") from None
        pve.record(vm.name, "create")

    return pve.task(call, "qmcreate", vm.id, work)


@route("GET", f"{VM}/config", "current")
def read(pve, call):
    """Shows pending values as if they were in force, unless asked for the current ones."""
    vm = find(pve, call, "VM.Audit")
    merged = vm.config if call.params.get("current") == "1" else vm.config | vm.pending
    return {key: value for key, value in merged.items() if value is not None} | {"digest": vm.digest}


@route("GET", "/nodes/{node}/lxc/{vmid}/config", "current")
def read_container(pve, call):
    return find(pve, call, "VM.Audit", kind="lxc").config


@route("GET", f"{VM}/pending")
def pending(pve, call):
    vm = find(pve, call, "VM.Audit")
    rows = {key: {"key": key, "value": value} for key, value in (vm.config | {"digest": vm.digest}).items()}
    for key, value in vm.pending.items():
        rows.setdefault(key, {"key": key}).update({"delete": 1} if value is None else {"pending": value})
    return list(rows.values())


@route("PUT POST", f"{VM}/config", f"delete|revert|digest|force|{config.MODELLED}")
def update(pve, call):
    """POST checks early too, and then does the same as a task."""
    vm, values = find(pve, call), dict(call.params)
    reverted, deleted = (re.findall(r"[^,; ]+", values.pop(key, "")) for key in ("revert", "delete"))
    digest, force = values.pop("digest", None), values.pop("force", "0") == "1"
    if both := values.keys() & {*deleted, *reverted}:
        raise bad_parameter("delete", f"you can't use '-{min(both)}' and -delete or -revert at the same time")
    if force and not deleted:
        raise bad_parameter("delete", "missing property - 'force' requires this property")
    values |= dict.fromkeys(deleted)
    if not values and not reverted:
        raise Refusal("no options specified")
    config.authorize(pve, call, vm.id, values | dict.fromkeys(reverted))

    def check():
        if digest and digest != vm.digest:
            raise Refusal("checksum mismatch (file change by other user?)")
        vm.check_lock()
        after = vm.config | vm.pending | values
        if values.keys() & {"memory", "balloon"} and int(after.get("balloon") or 0) > int(after.get("memory") or 512):
            raise Refusal("balloon value too large (must be smaller than assigned memory)")

    def work():
        with pve.lock:
            check()
            for key in filter(DRIVE.fullmatch, deleted):
                vm.check_protection(f"drive '{key}'")
            for key in reverted:
                config.revert(vm, key)
            config.change(pve, vm, values, force)

    check()
    return pve.task(call, "qmconfig", vm.id, work) if call.method == "POST" else work()


@route("PUT", f"{VM}/resize", "disk|size")
def resize(pve, call):
    vm, key = find(pve, call, "VM.Config.Disk"), call.params["disk"]

    def work():
        vm.check_lock()
        if key not in vm.config:
            raise Refusal(f"disk '{key}' does not exist")
        parts = options(vm.config[key])
        call.need(f"/storage/{parts['file'].partition(':')[0]}", "Datastore.AllocateSpace")
        volume, size = pve.volume(vm.host, parts["file"]), parse_size(call.params["size"])
        if size < volume.size:
            raise Refusal("shrinking disks is not supported")
        volume.size = size
        vm.config[key] = print_options(parts | {"size": print_size(size)}, "file")

    return pve.task(call, "resize", vm.id, work)


@route("GET", f"{VM}/status/current")
def status(pve, call):
    vm = find(pve, call, "VM.Audit")
    state = "running" if vm.running else "stopped"
    more = {"cpus": vm.cpu, "maxmem": vm.memory_mib << 20} | {
        key: vm.config[key] for key in vm.config.keys() & {"lock"}
    }
    return {"vmid": vm.id, "name": vm.name, "status": state, "qmpstatus": state, "ha": {"managed": int(vm.ha)}, **more}


@route("POST", f"{VM}/status/start", "timeout")
def start(pve, call):
    vm = find(pve, call, "VM.PowerMgmt")
    return pve.task(call, "qmstart", vm.id, lambda: power.start(pve, vm))


@route("POST", f"{VM}/status/stop", "timeout")
def stop(pve, call):
    vm = find(pve, call, "VM.PowerMgmt")
    return pve.task(call, "qmstop", vm.id, lambda: power.stop_by_api(pve, vm, "stop"))


@route("POST", f"{VM}/status/shutdown", "timeout|forceStop")
def shutdown(pve, call):
    vm = find(pve, call, "VM.PowerMgmt")
    return pve.task(call, "qmshutdown", vm.id, lambda: power.stop_by_api(pve, vm, "shutdown"))


@route("DELETE", VM, "purge|destroy-unreferenced-disks")
def destroy(pve, call):
    vm = find(pve, call, "VM.Allocate")
    vm.check_protection(f"VM {vm.id}")
    if vm.running:
        raise Refusal(f"VM {vm.id} is running - destroy failed")

    def work():
        vm.check_lock(allowed="suspended")
        power.destroy(pve, vm, unreferenced=call.params.get("destroy-unreferenced-disks") == "1")

    return pve.task(call, "qmdestroy", vm.id, work)
