"""A VM's config: who may set what, and what Proxmox makes of it. It follows qemu-server's API2/Qemu.pm."""

import re
import uuid

from tests.proxmox.double.state import (
    CPU_TYPES,
    DRIVE,
    GIB,
    Refusal,
    Volume,
    bad_parameter,
    options,
    print_options,
    print_size,
)

# The keys that are modelled, by the privilege that each needs.
KEYS = {
    "VM.Config.CPU": "cores|sockets|vcpus|cpu|numa",
    "VM.Config.Memory": "memory|balloon",
    "VM.Config.HWType": r"acpi|hotplug|machine|scsihw|smbios1|tablet|vga|serial\d|hostpci\d+",
    "VM.Config.Options": "agent|bios|description|keyboard|name|onboot|ostype|protection|startup|template|tags",
    "VM.Config.Disk": r"boot|(virtio|scsi|efidisk)\d+",
    "VM.Config.CDROM": r"ide\d",
    "VM.Config.Network": r"net\d+",
    "VM.Config.Cloudinit": r"citype|ciupgrade|nameserver|searchdomain|ipconfig\d+",
}
MODELLED = "|".join(KEYS.values())
NUMBERS = re.compile("cores|sockets|vcpus|numa|balloon|acpi|tablet|onboot|protection|template|ciupgrade")
AT_ONCE = re.compile("lock|name|description|tags|onboot|protection|startup|hotplug")
_COLD_FLAGS = ("aio", "cache", "discard", "iothread", "ro", "ssd")


def authorize(pve, call, vm_id, values):
    vm = pve.vms.get(vm_id)
    for key, value in values.items():
        if vm and key in vm.config and re.fullmatch(r"(net|hostpci)\d+", key):
            _authorize_use(call, key, options(vm.config[key]))  # of what it replaces or deletes, too
        call.need(f"/vms/{vm_id}", next(name for name, keys in KEYS.items() if re.fullmatch(keys, key)))
        parts = options(value or "")
        if key == "startup":
            call.need("/", "Sys.Modify")
        elif value is None:
            continue
        elif key == "cpu" and (kind := options(value, "cputype")["cputype"]) not in CPU_TYPES:
            raise bad_parameter(key, f"Built-in cputype '{kind}' is not defined (missing 'custom-' prefix?)")
        elif re.fullmatch(r"(net|hostpci)\d+", key):
            _authorize_use(call, key, parts)
        elif DRIVE.fullmatch(key):
            _authorize_drive(pve, call, key, parts)


def _authorize_use(call, key, parts):
    if key.startswith("net"):
        call.need(f"/sdn/zones/localnetwork/{parts['bridge']}/{parts.get('tag', '')}".rstrip("/"), "SDN.Use")
    elif "mapping" not in parts:
        raise Refusal(f"only root can set '{key}' config for non-mapped devices")
    else:
        call.need(f"/mapping/pci/{parts['mapping']}", "Mapping.Use")


def _authorize_drive(pve, call, key, parts):
    if parts["file"] == "cdrom":
        call.need("/", "Sys.Console")
    elif parts["file"] != "none":
        storage, _, size = parts["file"].partition(":")
        call.need(f"/storage/{storage}", "Datastore.AllocateSpace")
        pve.shelf(call.host, storage)
        if not pve.has_storage(call.host, storage):
            raise Refusal(f"storage '{storage}' is not available on node '{call.host}'")
        if "images" not in pve.storages[storage].content:
            raise bad_parameter("storage", f"storage '{storage}' does not support vm images")
        if source := parts.get("import-from"):
            call.need(f"/storage/{source.partition(':')[0]}", "Datastore.AllocateSpace", "Datastore.Audit")
            if size != "0" or ":import/" not in source:
                raise bad_parameter(key, "'import-from' needs <storage ID>:0 and a volume of type 'import'")


def stored(pve, vm, key, value):
    """The value as the config will hold it. A new disk is allocated."""
    if NUMBERS.fullmatch(key):
        return int(value)
    if key == "tags":
        return ";".join(sorted(set(re.findall(r"[^;, ]+", value.lower()))))
    if key == "description":
        return value.rstrip()
    if re.fullmatch(r"net\d+", key):
        parts = options(value, "model")
        model = parts.pop("model", "virtio")
        parts[model] = parts.pop("macaddr", None) or parts.get(model) or f"BC:24:11:00:00:{vm.id % 256:02X}"
        return print_options(parts, model)
    if DRIVE.fullmatch(key):
        return _drive(pve, vm, key, options(value))
    return value


def _drive(pve, vm, key, parts):
    storage, _, size = parts["file"].partition(":")
    if size == "cloudinit":
        parts |= {"file": f"{storage}:vm-{vm.id}-cloudinit", "media": "cdrom"}
        pve.shelf(vm.host, storage)[parts["file"]] = Volume("images", 4 << 20, owner=vm.id)
    elif size.isdigit():
        volume = Volume("images", 1 << 20 if key == "efidisk0" else int(size) * GIB, owner=vm.id)
        if source := parts.pop("import-from", None):
            file = pve.volume(vm.host, source)
            volume.size = file.size if file.format == "raw" else pve.image_size
            volume.data, volume.url, volume.source = file.data, file.url, source.rpartition("/")[2]
        name = shelve(pve.shelf(vm.host, storage), storage, vm, volume)
        parts.pop("format", None)
        parts |= {"file": name, "size": print_size(volume.size)}
    return print_options(parts, "file")


def shelve(shelf, storage, vm, volume):
    name = next(name for n in range(99) if (name := f"{storage}:vm-{vm.id}-disk-{n}") not in shelf)
    shelf[name] = volume
    return name


def change(pve, vm, values, force=False):
    """A value of None deletes its key. All is written as pending first, and stays so if it cannot be plugged."""
    for key, value in values.items():
        new = None if value is None else stored(pve, vm, key, value)
        revert(vm, key, keep=new)
        if new != vm.config.get(key):
            vm.pending[key] = new
        if value is None and force:
            vm.forced.add(key)
    hot = [key for key in values if key in vm.pending and _is_hot(vm, key)]
    failed = hot if vm.running and "hotplug" in pve.failing else []
    commit(
        pve, vm, [key for key in vm.pending if not vm.running or AT_ONCE.fullmatch(key) or key in {*hot} - {*failed}]
    )
    vm.config.setdefault("smbios1", f"uuid={uuid.uuid4()}")
    if failed:
        raise Refusal(f"400 Parameter verification failed. {failed[0]}: hotplug problem - {pve.failing['hotplug']}")
    if vm.running and hot:
        pve.tell_guest(vm)


def _is_hot(vm, key):
    """As QemuServer.pm's vmconfig_update_disk and vmconfig_update_net decide it."""
    if not (found := re.fullmatch(r"(net|virtio|scsi)\d+", key)):
        return False
    old, new = options(vm.config.get(key, "")), options(vm.pending[key] or "")
    if found[1] == "net" and old and new and all(old.get(it) == new.get(it) for it in ("virtio", "mtu", "queues")):
        return True
    if found[1] != "net" and old and old["file"] == new.get("file"):
        return all(old.get(flag) == new.get(flag) for flag in _COLD_FLAGS)
    return bool({"1", "network" if found[1] == "net" else "disk"} & set(vm.config.get("hotplug", "1").split(",")))


def _set_aside(vm, key, drive, *kept):
    volid = options(drive or "").get("file", "")
    if DRIVE.fullmatch(key) and f":vm-{vm.id}-" in volid and all(options(it or "").get("file") != volid for it in kept):
        vm.config[next(f"unused{n}" for n in range(99) if f"unused{n}" not in vm.config)] = volid


def revert(vm, key, keep=None):
    vm.forced.discard(key)
    _set_aside(vm, key, vm.pending.pop(key, None), keep, vm.config.get(key))


def commit(pve, vm, keys):
    for key in list(keys):
        old, new = vm.config.get(key), vm.pending.pop(key)
        if new is None:
            vm.config.pop(key, None)
        else:
            vm.config[key] = new
        if key in vm.forced and DRIVE.fullmatch(key) and f":vm-{vm.id}-" in (volid := options(old)["file"]):
            del pve.shelf(vm.host, volid.partition(":")[0])[volid]
        else:
            _set_aside(vm, key, old, new)
        vm.forced.discard(key)
