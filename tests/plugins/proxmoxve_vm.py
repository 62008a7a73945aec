"""VmLegacy, with the habits of bpg's provider 0.111 that a program has to guard against.

It adopts a VM whose id is taken, finds a VM by id alone, never stops showing a diff for `disks[n].speed` and for what
the guest agent reports, resets SMBIOS fields that it was not given, detaches undeclared disks when `disks` changes,
reads a blank for a declared disk that has gone, starts a stopped VM at any update, and reboots unless told not to.
"""

import base64
import uuid
from typing import Any

from tests.plugins.proxmoxve_api import Missing, request, task
from tests.plugins.serve import UNKNOWN, Call, Diff, Failure, PartlyMade, Properties, Resource, differences

_SIMPLE = {
    "name": "name",
    "description": "description",
    "machine": "machine",
    "bios": "bios",
    "scsiHardware": "scsihw",
    "onBoot": "onboot",
}
_BLOCKS = {
    "agent": "enabled waitForIp",
    "cdrom": "fileId interface",
    "cpu": "cores flags sockets type",
    "disks": "interface datastoreId size serial importFrom discard iothread cache backup",
    "efiDisk": "datastoreId type preEnrolledKeys",
    "hostpcis": "device mapping pcie rombar",
    "initialization": "datastoreId interface type ipConfigs dns",
    "memory": "dedicated floating",
    "networkDevices": "model bridge macAddress vlanId mtu",
    "operatingSystem": "type",
    "serialDevices": "device",
    "smbios": "family version",
    "startup": "order",
}
_OTHERS = """
nodeName vmId poolId tags bootOrders started rebootAfterUpdate stopOnDestroy deleteUnreferencedDisksOnDestroy
"""
_FROM_AGENT = ("ipv4Addresses", "ipv6Addresses", "networkInterfaceNames")
_SMBIOS = ("family", "manufacturer", "product", "serial", "sku", "version")  # each is empty by default
_UPDATABLE = {"name", "description", "tags", "cpu", "memory", "disks", "started", "smbios", *_FROM_AGENT}


def _joined(**options: object) -> str:
    given = {key: int(one) if isinstance(one, bool) else one for key, one in options.items() if one is not None}
    return ",".join(f"{key.replace('_', '-')}={value}" for key, value in given.items())


def _options(text: object) -> dict[str, str]:
    return {key: value for key, _, value in (item.partition("=") for item in str(text).split(","))}


def _disk(disk: Properties) -> str:
    return _joined(
        file=f"{disk['datastoreId']}:{0 if 'importFrom' in disk else disk['size']}",
        import_from=disk.get("importFrom"),
        **{key: disk.get(key) for key in ("serial", "discard", "iothread")},
        cache=disk.get("cache", "none"),
        backup=disk.get("backup", True),
    )


def _cloud_init(block: Properties) -> dict[str, object]:
    dns = block.get("dns", {})
    values: dict[str, object] = {
        block["interface"]: f"file={block['datastoreId']}:cloudinit,media=cdrom",
        "citype": block.get("type"),
        "nameserver": " ".join(dns.get("servers", ())) or None,
        "searchdomain": dns.get("domain"),
    }
    for number, card in enumerate(block.get("ipConfigs", ())):
        v4, v6 = card.get("ipv4", {}), card.get("ipv6", {})
        values[f"ipconfig{number}"] = _joined(
            gw=v4.get("gateway"), gw6=v6.get("gateway"), ip=v4.get("address"), ip6=v6.get("address")
        )
    return values


def _config(vm: Properties) -> dict[str, object]:
    """The inputs as the API spells them."""
    cpu, memory = vm.get("cpu", {}), vm.get("memory", {})
    cdrom = vm.get("cdrom", {"fileId": "cdrom", "interface": "ide3"})
    values: dict[str, object] = {key: vm.get(name) for name, key in _SIMPLE.items()}
    values |= {
        "cores": cpu.get("cores", 1),
        "sockets": cpu.get("sockets", 1),
        "cpu": _joined(cputype=cpu.get("type", "qemu64"), flags=";".join(cpu.get("flags", [])) or None),
        "memory": memory.get("dedicated", 512),
        "balloon": memory.get("floating", 0),
        "ostype": vm.get("operatingSystem", {}).get("type"),
        "agent": _joined(enabled=vm.get("agent", {}).get("enabled", False), type="virtio"),
        "boot": "order=" + ";".join(vm.get("bootOrders", ())),
        "tags": ";".join(vm.get("tags", ())) or None,
        "startup": _joined(**vm.get("startup", {})) or None,
        cdrom["interface"]: _joined(file=cdrom["fileId"], media="cdrom"),
    }
    if smbios := vm.get("smbios"):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in smbios.items()}
        values["smbios1"] = _joined(base64=1, **encoded, uuid=uuid.uuid4())
    if efi := vm.get("efiDisk"):
        keys = efi.get("preEnrolledKeys")
        values["efidisk0"] = _joined(file=f"{efi['datastoreId']}:1", efitype=efi.get("type"), pre_enrolled_keys=keys)
    for number, card in enumerate(vm.get("networkDevices", ())):
        values[f"net{number}"] = _joined(
            model=card["model"],
            bridge=card["bridge"],
            firewall=0,
            macaddr=card.get("macAddress"),
            tag=card.get("vlanId"),
            mtu=card.get("mtu"),
        )
    for device in vm.get("hostpcis", ()):
        values[device["device"]] = _joined(**{key: device.get(key) for key in ("mapping", "pcie", "rombar")})
    values |= {f"serial{number}": one["device"] for number, one in enumerate(vm.get("serialDevices", ()))}
    values |= {disk["interface"]: _disk(disk) for disk in vm.get("disks", ())}
    return values | (_cloud_init(vm["initialization"]) if "initialization" in vm else {})


def _declared(found: Any, given: Any) -> Any:
    """`found`, without the keys of a block that `given` leaves out."""
    if isinstance(found, dict) and isinstance(given, dict):
        return {key: value for key, value in found.items() if key in given}
    return found


class Vm(Resource):
    inputs = frozenset([*_SIMPLE, *_BLOCKS, *_OTHERS.split()])
    replaces = frozenset({"nodeName", "vmId"})

    def check(self, call: Call) -> Properties:
        for key, modelled in _BLOCKS.items():
            value = call.news.get(key, [])
            for block in value if isinstance(value, list) else [value]:
                if isinstance(block, dict) and (unknown := block.keys() - set(modelled.split())):
                    raise Failure(f"the proxmoxve stand-in does not model {key}.{min(unknown)}")
        if not all("interface" in disk for disk in call.news.get("disks", ())):
            raise Failure('Missing required argument. The argument "disk.interface" is required')
        return call.news

    def diff(self, call: Call) -> Diff:
        paths: dict[str, list[str]] = {}
        for key in sorted(self.inputs - set(call.ignore_changes)):
            new = call.news.get(key)
            if key == "smbios" and isinstance(new, dict):
                new = {name: "" for name in _SMBIOS if name in call.state.get(key, {})} | new
            paths[key] = list(differences(_declared(call.state.get(key), new), new, key))
        if "disks" in paths:
            paths["disks"] += [f"disks[{number}].speed" for number in range(len(call.news.get("disks", ())))]
        paths |= {key: [key] for key in _FROM_AGENT if key in call.state}
        changed = [path for found in paths.values() for path in found if path not in call.ignore_changes]
        fixed = (*self.replaces, "efiDisk.type", "initialization.type")
        return Diff(changed, [path for path in changed if path in fixed], delete_before_replace=True)

    def preview(self, call: Call) -> Properties:
        smbios = call.news.get("smbios")
        if not isinstance(smbios, dict):
            return call.news
        return call.news | {"smbios": smbios | {"uuid": call.state.get("smbios", {}).get("uuid", UNKNOWN)}}

    def create(self, call: Call) -> tuple[str, Properties]:
        vm, vm_id = call.news, str(call.news["vmId"])
        if vm.get("agent", {}).get("enabled") and not vm["agent"].get("waitForIp", {}).get("disabled"):
            raise Failure("the provider would now wait 15 minutes for the guest agent")
        try:
            task(call, "POST", f"/nodes/{vm['nodeName']}/qemu", {"vmid": vm_id, "pool": vm.get("poolId")} | _config(vm))
        except Failure as failure:
            if "already exists" not in str(failure):
                raise
        path = f"/nodes/{vm['nodeName']}/qemu/{vm_id}"
        try:
            for disk in vm.get("disks", ()):
                if "importFrom" in disk:
                    task(call, "PUT", f"{path}/resize", {"disk": disk["interface"], "size": disk["size"] << 30})
            return vm_id, self._settle(call, vm_id, path)
        except Failure as failure:
            raise PartlyMade(str(failure), id=vm_id, state=vm) from None

    def read(self, call: Call) -> tuple[Properties, Properties] | None:
        state = self._state(call, call.id, call.state)
        if state is None:
            return None
        return state, {key: _declared(state.get(key), given) for key, given in call.olds.items()}

    def update(self, call: Call) -> Properties:
        changed = {path.partition(".")[0].partition("[")[0] for path in self.diff(call).changed}
        if changed - _UPDATABLE:
            raise Failure(f"the proxmoxve stand-in does not model a change of {', '.join(changed - _UPDATABLE)}")
        path = f"/nodes/{call.state['nodeName']}/qemu/{call.id}"
        now, wanted = request(call, "GET", f"{path}/config"), _config(call.news)
        keys = {"cpu": ("cores", "sockets", "cpu"), "smbios": ("smbios1",), "disks": (), "started": ()}
        keys |= dict.fromkeys(_FROM_AGENT, ())
        values = {key: wanted[key] for name in changed for key in keys.get(name, (name,))}
        values["name"] = (call.news if "name" in changed else call.state)["name"]
        if "disks" in changed:
            attached = (key for key in now if key.rstrip("0123456789") in ("scsi", "virtio"))
            values["delete"] = ",".join(key for key in attached if key not in wanted) or None
        request(call, "PUT", f"{path}/config", values)
        for disk in call.news.get("disks", ()) if "disks" in changed else ():
            task(call, "PUT", f"{path}/resize", {"disk": disk["interface"], "size": disk["size"] << 30})
        if changed & {"cpu", "memory"} and call.news.get("rebootAfterUpdate", True):
            task(call, "POST", f"{path}/status/shutdown")
        return self._settle(call, call.id, path)

    def delete(self, call: Call) -> None:
        path = f"/nodes/{call.state['nodeName']}/qemu/{call.id}"
        if request(call, "GET", f"{path}/status/current")["status"] != "stopped":
            task(call, "POST", f"{path}/status/{'stop' if call.state.get('stopOnDestroy') else 'shutdown'}")
        unreferenced = call.state.get("deleteUnreferencedDisksOnDestroy", True)
        task(call, "DELETE", path, {"purge": 1, "destroy-unreferenced-disks": unreferenced})

    def _settle(self, call: Call, vm_id: str, path: str) -> Properties:
        if call.news.get("started", True) and request(call, "GET", f"{path}/status/current")["status"] == "stopped":
            task(call, "POST", f"{path}/status/start")
        return self._state(call, vm_id, call.news) or {}

    def _state(self, call: Call, vm_id: str, known: Properties) -> Properties | None:
        rows = request(call, "GET", "/cluster/resources", {"type": "vm"})
        host = next((row["node"] for row in rows if str(row["vmid"]) == vm_id), None)
        if host is None:
            return None
        try:
            config = request(call, "GET", f"/nodes/{host}/qemu/{vm_id}/config")
        except Missing:
            return None
        smbios = _options(config.get("smbios1", ""))
        sizes = {key: _options(value).get("size", "") for key, value in config.items()}
        return known | {
            **{key: [] for key in _FROM_AGENT},
            "nodeName": host,
            "name": config.get("name", ""),
            "description": config.get("description", "").strip(),
            "tags": config.get("tags", "").split(";"),
            "started": request(call, "GET", f"/nodes/{host}/qemu/{vm_id}/status/current")["status"] == "running",
            "cpu": known.get("cpu", {}) | {"cores": config.get("cores", 1)},
            "memory": known.get("memory", {}) | {"dedicated": int(config.get("memory", 512))},
            "smbios": {key: base64.b64decode(smbios.get(key, "")).decode() for key in _SMBIOS}
            | {"uuid": smbios.get("uuid", "")},
            "disks": [
                disk | ({"size": int(size[:-1])} if size.endswith("G") else {}) if size else {}
                for disk in known.get("disks", ())
                for size in [sizes.get(disk.get("interface"))]
            ],
        }
