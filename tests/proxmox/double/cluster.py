"""The cluster, its hosts, their tasks and their storage."""

import hashlib
import re

from tests.proxmox.double.server import route
from tests.proxmox.double.state import CPU_TYPES, Refusal, Volume, bad_parameter

STORAGE = "/nodes/{node}/storage/{storage}"
QCOW2 = b"QFI\xfb"


@route("GET", "/version")
def version(pve, call):
    return {"version": pve.version, "release": pve.version.rpartition(".")[0], "repoid": "0123456789abcdef"}


@route("GET", "/cluster/status")
def status(pve, call):
    call.need("/", "Sys.Audit")
    rows = [
        {"type": "node", "id": f"node/{name}", "name": name, "online": int(it.online)} for name, it in pve.hosts.items()
    ]
    return [{"type": "cluster", "id": "cluster", "name": "pve", "quorate": int(pve.hosts[call.via].quorate)}, *rows]


@route("GET", "/nodes")
def hosts(pve, call):
    rows = []
    for name, host in pve.hosts.items():
        row = {"node": name, "id": f"node/{name}", "type": "node", "status": "online" if host.online else "offline"}
        if host.online and call.may(f"/nodes/{name}", "Sys.Audit"):
            guests = sum(vm.memory_mib << 20 for vm in pve.vms.values() if vm.host == name and vm.running)
            row |= {"maxcpu": host.cpus, "maxmem": host.memory, "mem": min(host.memory, host.used + guests)}
        rows.append(row)
    return rows


@route("GET", "/cluster/resources", "type")
def resources(pve, call):
    rows = []
    for vm in pve.vms.values():
        row = {"id": f"{vm.kind}/{vm.id}", "vmid": vm.id, "node": vm.host, "type": vm.kind, "status": "unknown"}
        if pve.hosts[vm.host].online and not pve.lagging:
            status = "running" if vm.running else "stopped"
            row |= {"name": vm.name, "status": status, "maxmem": vm.memory_mib << 20, "maxcpu": vm.cpu, "template": 0}
        # These two are in the cluster's own files, so they are known while the host is down.
        row |= {"tags": vm.config["tags"]} if "tags" in vm.config else {}
        row |= {"pool": vm.pool} if vm.pool and call.may(f"/pool/{vm.pool}", "Pool.Audit") else {}
        if call.may(f"/vms/{vm.id}", "VM.Audit"):
            rows.append(row)
    return rows


@route("GET", "/cluster/mapping/pci")
def mappings(pve, call):
    return [
        {"id": name, "map": [f"id=10de:2204,node={host},path=0000:0{n}:00.0" for n, host in enumerate(where, 1)]}
        for name, where in pve.mappings.items()
        if call.may(f"/mapping/pci/{name}", "Mapping.Use", "Mapping.Audit")
    ]


@route("GET", "/nodes/{node}/network", "type")
def bridges(pve, call):
    """A right on one VLAN of a bridge is enough to see it."""
    granted = {path for path, _, _ in pve.access.acl}
    host = pve.hosts[call.host]
    return [
        {"iface": name, "type": "bridge", "active": 1} | ({"mtu": str(host.mtus[name])} if name in host.mtus else {})
        for name in host.bridges
        for path in [f"/sdn/zones/localnetwork/{name}"]
        if any(call.may(one, "SDN.Use", "SDN.Audit") for one in {path} | granted if one.startswith(path))
    ]


@route("GET", "/nodes/{node}/capabilities/qemu/cpu")
def cpu_types(pve, call):
    """All that QEMU knows, whether or not this host's CPU can run them."""
    return [{"name": name, "custom": 0, "vendor": "default"} for name in CPU_TYPES]


@route("GET", "/nodes/{node}/tasks", "vmid|source")
def active_tasks(pve, call):
    assert call.params["source"] == "active", "the double keeps no archive"
    running = (upid.split(":") for upid, result in list(pve.tasks.items()) if result is None)
    return [
        {"upid": ":".join(part), "node": part[1], "type": part[5], "id": part[6], "user": part[7]}
        for part in running
        if (part[1], part[6]) == (call.host, call.params["vmid"])
    ]


@route("GET", "/nodes/{node}/tasks/{upid}/status")
def task_status(pve, call):
    upid = call.parts["upid"]
    if upid not in pve.tasks or upid.split(":")[1] != call.host:
        raise bad_parameter("upid", "no such task")
    result = pve.tasks[upid]
    status = {"status": "stopped", "exitstatus": result} if result else {"status": "running"}
    return {"upid": upid, "node": call.host, "pid": 1, **status}


@route("GET", "/nodes/{node}/tasks/{upid}/log", "start|limit")
def task_log(pve, call):
    result = pve.tasks[call.parts["upid"]]
    return [{"n": 1, "t": "TASK OK" if result == "OK" else f"TASK ERROR: {result}"}]


@route("GET", "/nodes/{node}/storage", "storage|content")
def storages(pve, call):
    return [
        {"storage": name, "type": one.type, "content": ",".join(one.content), "shared": int(one.shared)}
        | dict.fromkeys(("active", "enabled"), int(pve.has_storage(call.host, name)))
        | {"avail": one.free, "total": one.free, "used": 0}
        for name, one in pve.storages.items()
        if call.may(f"/storage/{name}", "Datastore.Audit", "Datastore.AllocateSpace")
        and call.params.get("storage", name) == name
        and ("content" not in call.params or call.params["content"] in one.content)
    ]


@route("GET", f"{STORAGE}/content", "content")
def content(pve, call):
    name = call.parts["storage"]
    call.need(f"/storage/{name}", "Datastore.Audit", "Datastore.AllocateSpace")
    return [
        {"volid": volid, "content": volume.content, "format": volume.format, "size": volume.size}
        for volid, volume in pve.shelf(call.host, name).items()
        if volume.content == call.params.get("content", volume.content) and volume.content in pve.storages[name].content
    ]


@route("GET DELETE", STORAGE + "/content/{volume}")
def volume(pve, call):
    name, volid = call.parts["storage"], call.parts["volume"]
    call.need(f"/storage/{name}", "Datastore.Allocate", *(["Datastore.Audit"] if call.method == "GET" else []))
    found = pve.volume(call.host, volid)
    if call.method == "GET":
        return {"path": f"/dev/{volid}", "format": found.format, "size": found.size, "used": 0}
    return pve.task(call, "imgdel", name, lambda: pve.shelf(call.host, name).pop(volid))


def _receiver(pve, call):
    """Checks an upload or a download, and returns the id of the new file and the function that stores its bytes."""
    storage, kind, name = call.parts["storage"], call.params["content"], call.params["filename"]
    call.need(f"/storage/{storage}", "Datastore.AllocateTemplate")
    shelf = pve.shelf(call.host, storage)
    if kind != "import" or not re.fullmatch(r"[\w.+=-]+\.(qcow2|raw|vmdk)", name):
        raise bad_parameter("filename", "invalid filename or wrong extension")
    if kind not in pve.storages[storage].content:
        raise Refusal(f"storage '{storage}' does not support '{kind}' content")

    def store(data, url=None):
        got, wanted = hashlib.sha256(data).hexdigest(), call.params.get("checksum", "").lower()
        if wanted and wanted != got:
            raise Refusal(f"checksum mismatch: got '{got}' != expect '{wanted}'")
        if name.endswith(".qcow2") and not data.startswith(QCOW2):
            raise Refusal("qemu-img: Image is not in qcow2 format")
        shelf[volid] = Volume(kind, len(data), name.rpartition(".")[2], data=data, url=url)

    volid = f"{storage}:{kind}/{name}"
    return volid, store


@route("POST", f"{STORAGE}/upload", "content|filename|checksum|checksum-algorithm")
def upload(pve, call):
    _, store = _receiver(pve, call)
    # The host that answers the API takes the file and copies it over, so the task is that host's.
    return pve.task(call, "imgcopy", "", lambda: store(call.upload), host=call.via)


@route("POST", f"{STORAGE}/download-url", "content|filename|url|checksum|checksum-algorithm")
def download(pve, call):
    if not (call.may("/", "Sys.Audit") and call.may("/", "Sys.Modify")):
        call.need(f"/nodes/{call.host}", "Sys.AccessNetwork")
    volid, store = _receiver(pve, call)
    url = call.params["url"]

    def work():
        if volid in pve.shelf(call.host, call.parts["storage"]):
            raise Refusal(f"refusing to override existing file '{volid}'")
        pve.downloads.append((call.host, url))
        data = pve.served.get(url, QCOW2 + url.encode())
        if data is None:
            raise Refusal("download failed: exit code 8")
        store(data, url)

    return pve.task(call, "download", "", work)
