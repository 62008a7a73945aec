"""A double of a Proxmox VE cluster's API. It keeps state, runs tasks, checks privileges and fetches nothing."""

import itertools
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

from kubewright.operations.machines.proxmox import privileges as asked
from tests.lab import require_lab
from tests.lab.certificates import Certificates
from tests.proxmox.double import access, cluster, config, migration, pools, power, qemu  # noqa: F401 (they register their routes)
from tests.proxmox.double.server import Server
from tests.proxmox.double.state import GIB, Event, Host, Refusal, Storage, Vm, Volume
from tests.proxmox.guests import Idle, add_address, ip

USER = "kubewright@pve"
SECRET = "7b0e4f0a-0000-4000-8000-5ec4e75ec4e7"
TOKEN = f"{USER}!pulumi={SECRET}"


class Pve:
    """`guests` makes the guest of a VM. `gateway` makes the Linux bridge vmbr0, with these addresses.

    Leaving the `with` block fails if a request was malformed or unknown, or a guest raised an exception.
    """

    def __init__(self, folder, guests=Idle, gateway=(), hosts=("pve1", "pve2", "pve3"), version="9.1.3"):
        self.folder, self.guests, self.version = Path(folder), guests, version
        self.major = int(version.split(".")[0])
        self.hosts = {name: Host() for name in hosts}
        self.storages = {
            "local": Storage("dir", {"iso", "vztmpl", "backup", "import"}),
            "local-lvm": Storage("lvmthin", {"images", "rootdir"}),
            "local-zfs": Storage("zfspool", {"images", "rootdir"}),
            "ceph": Storage("rbd", {"images"}, shared=True),
        }
        self.mappings = {}  # name: the host of each device
        self.live_mappings, self.pools = set(), set()  # the first are those whose devices can migrate live
        self.vms, self.tasks, self.served = {}, {}, {}
        self.timeline, self.requests, self.downloads, self.faults = [], [], [], []
        self.image_size = 2 * GIB  # of the disk inside any qcow2 image
        self.delays = {}  # seconds, by the kind of task, such as qmcreate
        self.failing = {}  # the error, by the kind of task; also `hotplug` and `migration`
        self.lagging = False  # the index lacks names and states, as it does for a guest's first seconds
        self.most_creates = 0  # at one time on one host
        self.lock = threading.RLock()
        self.access = access.Access()
        self.access.users[USER] = {}
        self.access.tokens[TOKEN.partition("=")[0]] = {"value": SECRET, "privsep": 0}
        needs = [need for need in (*vars(asked).values(), *asked.CSI) if isinstance(need, asked.Need)]
        self.grant({"/": {name for need in needs for name in need.privileges}})
        self._shelves, self._serial, self._gateway = {}, itertools.count(1), list(gateway)
        if gateway:
            require_lab()
            ip("link add vmbr0 type bridge", "link set vmbr0 address 02:00:00:00:00:01 up")
            ip(*(add_address(address, "vmbr0") for address in gateway))
        self._certificates = Certificates.create(self.folder / "tls")
        self._servers = {}
        self.endpoint = self.endpoint_of(hosts[0])
        self.ca_file = self._certificates.ca

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.close()
        assert kind or not self.faults, "\n".join(self.faults)

    def close(self):
        for server in self._servers.values():
            server.stop()
        for vm in list(self.vms.values()):
            power.stop(self, vm)
            if vm.guest:
                vm.guest.destroy()
        if self._gateway:
            ip("link delete vmbr0")

    def connect(self, project):
        """What a user does to point a stack at their cluster."""
        (project.folder / "pve-root-ca.pem").write_bytes(self.ca_file.read_bytes())
        project.set("proxmox.endpoint", self.endpoint)
        project.set("proxmox.caFile", "pve-root-ca.pem")
        project.env["PROXMOX_VE_API_TOKEN"] = TOKEN
        project.env.pop("KUBEWRIGHT_PROXMOX_CA", None)

    def grant(self, privileges_by_path):
        """Replaces all that the token's user may do."""
        self.access.forget(USER)
        for path, privileges in privileges_by_path.items():
            assert set(privileges) <= access.PRIVILEGES
            self.access.roles[f"on {path}"] = set(privileges)
            self.access.acl[path, USER, f"on {path}"] = 1

    def revoke(self, *privileges):
        for role in self.access.roles.values():
            role.difference_update(privileges)

    def serve(self, url, data):
        """What a download finds there. None is a 404; a URL that was not named gives a placeholder."""
        self.served[url] = data

    def endpoint_of(self, host):
        if host not in self._servers:
            self._servers[host] = Server(self, self._certificates, host)
        return f"https://127.0.0.1:{self._servers[host].server_port}"

    @contextmanager
    def down(self):
        """The API at `endpoint` alone."""
        host, server = next(iter(self._servers.items()))
        server.stop()
        try:
            yield
        finally:
            self._servers[host] = Server(self, self._certificates, host, server.server_port)

    def switch_off(self, host):
        """With its VMs, and its URL."""
        self.hosts[host].online = False
        if server := self._servers.pop(host, None):
            server.stop()
        for vm in [vm for vm in self.vms.values() if vm.host == host]:
            power.stop(self, vm)

    def calls_to(self, host, since=0):
        return [one for one in self.requests[since:] if one.via == host or one.path.startswith(f"/nodes/{host}/")]

    def record(self, name, what):
        self.timeline.append(Event(time.monotonic(), name, what))

    def vm(self, name):
        (found,) = [vm for vm in list(self.vms.values()) if vm.name == name]
        return found

    def volumes(self, content=None):
        return sorted(
            f"{host or 'shared'}/{volid}"
            for (host, _), shelf in self._shelves.items()
            for volid, volume in shelf.items()
            if content in (None, volume.content)
        )

    # What people and other programs do behind Kubewright's back.

    def add_stranger(self, vm_id, name, host="pve1", running=True, kind="qemu", **values):
        with self.lock:
            vm = self.vms[vm_id] = Vm(vm_id, host, {}, kind)
            config.change(
                self, vm, {"name": name, "ostype": "l26", "virtio0": "local-lvm:8", "memory": "1024"} | values
            )
            vm.running = running
        return vm

    def edit(self, name, **values):
        with self.lock:
            config.change(self, self.vm(name), values)

    def attach_csi_disk(self, name, storage="local-zfs"):
        """Returns its slot."""
        with self.lock:
            vm, volid = self.vm(name), f"{storage}:vm-9999-pvc-{next(self._serial)}"
            self.shelf(vm.host, storage)[volid] = Volume("images", 5 * GIB, owner=9999)
            slot = next(f"scsi{number}" for number in range(1, 30) if f"scsi{number}" not in vm.config)
            vm.config[slot] = f"{volid},backup=0,iothread=1,size=5G,wwn=0x5056432d49443031"
        return slot

    def power_off(self, name):
        power.stop(self, self.vm(name))

    def delete(self, name):
        self.power_off(name)
        power.destroy(self, self.vm(name))

    def migrate(self, name, host):
        with self.lock:
            vm = self.vm(name)
            for storage in self.storages:
                source, target = self.shelf(vm.host, storage), self.shelf(host, storage)
                for volid in [volid for volid, volume in source.items() if volume.owner == vm.id]:
                    target[volid] = source.pop(volid)
            vm.host = host

    # For the routes.

    def tell_guest(self, vm):
        if hasattr(vm.guest, "changed"):
            vm.guest.changed(power.describe(self, vm))

    def has_storage(self, host, storage):
        return host in (self.storages[storage].nodes or self.hosts)

    def shelf(self, host, storage):
        """A storage's volumes by id, as a host sees them."""
        if storage not in self.storages:
            raise Refusal(f"storage '{storage}' does not exist")
        return self._shelves.setdefault((None if self.storages[storage].shared else host, storage), {})

    def volume(self, host, volid):
        if not (found := self.shelf(host, volid.partition(":")[0]).get(volid)):
            raise Refusal(f"volume '{volid}' does not exist")
        return found

    def task(self, call, kind, subject, work, host=None):
        stamps = f"{next(self._serial):08X}:00000001:{int(time.time()):08X}"
        upid = f"UPID:{host or call.host}:{stamps}:{kind}:{subject}:{call.token_id}:"
        self.tasks[upid] = None

        def run():
            time.sleep(self.delays.get(kind, 0))
            try:
                if kind in self.failing:
                    if kind == "qmcreate":
                        del self.vms[subject]
                    raise Refusal(self.failing[kind])
                work()
                self.tasks[upid] = "OK"
            except Refusal as refusal:
                self.tasks[upid] = str(refusal)
            except Exception as error:
                self.faults.append(traceback.format_exc())
                self.tasks[upid] = f"the double failed: {error!r}"

        def begin():
            thread = threading.Thread(target=run, daemon=True)
            thread.start()
            thread.join(0.1)  # the provider looks once, and then sleeps for a second
            return upid

        return begin
