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
    "VM.Config.HWType": r"acpi|machine|scsihw|smbios1|tablet|vga|serial\d|hostpci\d+",
    "VM.Config.Options": "agent|bios|description|keyboard|name|onboot|ostype|protection|startup|template|tags",
    "VM.Config.Disk": r"boot|(virtio|scsi|efidisk)\d+",
    "VM.Config.CDROM": r"ide\d",
    "VM.Config.Network": r"net\d+",
    "VM.Config.Cloudinit": r"citype|ciupgrade|nameserver|searchdomain|ipconfig\d+",
}
MODELLED = "|".join(KEYS.values())
NUMBERS = re.compile("cores|sockets|vcpus|numa|balloon|acpi|tablet|onboot|protection|template|ciupgrade")
# With the default `hotplug`. Any other change to a running VM waits for its next start.
AT_ONCE = re.compile(r"lock|name|description|tags|onboot|protection|startup|(net|virtio|scsi)\d+")


def authorize(pve, call, vm_id, values):
    for key, value in values.items():
        call.need(f"/vms/{vm_id}", next(name for name, keys in KEYS.items() if re.fullmatch(keys, key)))
        parts = options(value or "")
        if key == "startup":
            call.need("/", "Sys.Modify")
        elif value is None:
            continue
        elif key == "cpu" and (kind := options(value, "cputype")["cputype"]) not in CPU_TYPES:
            raise bad_parameter(key, f"Built-in cputype '{kind}' is not defined (missing 'custom-' prefix?)")
        elif re.fullmatch(r"net\d+", key):
            call.need(f"/sdn/zones/localnetwork/{parts['bridge']}/{parts.get('tag', '')}".rstrip("/"), "SDN.Use")
        elif key.startswith("hostpci"):
            if "mapping" not in parts:
                raise Refusal(f"only root can set '{key}' config for non-mapped devices")
            call.need(f"/mapping/pci/{parts['mapping']}", "Mapping.Use")
        elif DRIVE.fullmatch(key):
            _authorize_drive(pve, call, key, parts)


def _authorize_drive(pve, call, key, parts):
    if parts["file"] == "cdrom":
        call.need("/", "Sys.Console")
    elif parts["file"] != "none":
        storage, _, size = parts["file"].partition(":")
        call.need(f"/storage/{storage}", "Datastore.AllocateSpace")
        pve.shelf(call.host, storage)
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
        shelf = pve.shelf(vm.host, storage)
        name = next(name for n in range(99) if (name := f"{storage}:vm-{vm.id}-disk-{n}") not in shelf)
        shelf[name] = volume
        parts.pop("format", None)
        parts |= {"file": name, "size": print_size(volume.size)}
    return print_options(parts, "file")


def change(pve, vm, values):
    """A value of None deletes its key."""
    for key, value in values.items():
        new = None if value is None else stored(pve, vm, key, value)
        vm.pending.pop(key, None)
        if new != vm.config.get(key):
            vm.pending[key] = new
    commit(vm, [key for key in vm.pending if not vm.running or AT_ONCE.fullmatch(key)])
    vm.config.setdefault("smbios1", f"uuid={uuid.uuid4()}")


def commit(vm, keys):
    for key in list(keys):
        if (value := vm.pending.pop(key)) is not None:
            vm.config[key] = value
        elif (old := vm.config.pop(key, None)) and DRIVE.fullmatch(key) and f":vm-{vm.id}-" in old:
            vm.config[next(f"unused{n}" for n in range(99) if f"unused{n}" not in vm.config)] = options(old)["file"]
