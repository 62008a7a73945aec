"""What the double promises of Proxmox. docs/proxmox.md says how to hold a real one to the same.

Locks are missing, because only root@pam may set one.
"""

import base64
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from kubewright.model.plan import Proxmox
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import guests, obstacles
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError
from kubewright.operations.machines.proxmox.hardware import GIB, options, size_of
from tests.proxmox.double import TOKEN

VARIABLE = "KUBEWRIGHT_SCRATCH_PVE"
NAME = "kubewright-contract"


@pytest.fixture
def site(request):
    if os.environ.get(VARIABLE):
        yield SimpleNamespace(**yaml.safe_load(Path(os.environ[VARIABLE]).expanduser().read_text()))
        return
    pve = request.getfixturevalue("pve")
    yield SimpleNamespace(
        endpoint=pve.endpoint,
        caFile=str(pve.ca_file),
        token=TOKEN,
        host="pve1",
        storage="local-lvm",
        bridge="vmbr0",
        vmId=990,
    )
    pve.faults[:] = [fault for fault in pve.faults if "cputype" not in fault]  # malformed on purpose


def connect(site, token):
    return Api(Proxmox(endpoint=site.endpoint, ca_file=site.caFile), Credentials(proxmox_token=token))


class Vm:
    def __init__(self, site):
        self.site, self.api, self.path = site, connect(site, site.token), f"/nodes/{site.host}/qemu/{site.vmId}"

    def task(self, method, path, **values):
        self.api.finish(self.api.call(method, path, values), NAME, "the task")

    def create(self):
        parts = {"virtio0": f"{self.site.storage}:1", "net0": f"model=virtio,bridge={self.site.bridge}"}
        self.task(
            "POST", f"/nodes/{self.site.host}/qemu", vmid=self.site.vmId, name=NAME, memory=128, cpu="kvm64", **parts
        )

    def power(self, verb):
        self.task("POST", f"{self.path}/status/{verb}")

    def set(self, **values):
        self.api.call("PUT", f"{self.path}/config", values)

    def config(self, current=1):
        return self.api.get(f"{self.path}/config", current=current)

    def row(self, key):
        return next(row for row in self.api.get(f"{self.path}/pending") if row["key"] == key)


@pytest.fixture
def vm(site):
    """Stopped, and with an empty disk. If its id is taken, the creation fails and nothing is cleaned up."""
    vm = Vm(site)
    vm.create()
    yield vm
    if site.vmId in guests.index(vm.api):
        vm.set(protection=0)
        vm.power("stop")
        vm.task("DELETE", vm.path, purge=1)


def refused(reason):
    return pytest.raises(ProxmoxError, match=reason)


def test_an_unknown_token_gets_401(site):
    with refused("does not accept the token") as error:
        connect(site, "kubewright-contract@pve!none=0-0").get("/version")
    assert error.value.status == 401


def test_a_token_can_read_its_own_privileges(site):
    assert connect(site, site.token).privileges("/vms")["VM.Audit"] == 1


def test_a_taken_id_is_refused_and_a_deleted_vm_is_a_500(vm):
    guest = guests.index(vm.api)[vm.site.vmId]
    assert (guest.kind, guest.host) == ("qemu", vm.site.host)
    with refused("already exists"):
        vm.create()
    vm.task("DELETE", vm.path, purge=1)
    with refused("does not exist") as error:
        vm.config()
    assert error.value.status == 500


def test_memory_waits_for_a_stop_and_can_be_taken_back(vm):
    vm.power("start")
    vm.set(memory=256)
    assert (int(vm.config()["memory"]), int(vm.config(current=0)["memory"])) == (128, 256)
    assert int(vm.row("memory")["pending"]) == 256
    vm.set(revert="memory")
    assert "pending" not in vm.row("memory")
    vm.set(memory=192)
    vm.power("stop")
    assert int(vm.config()["memory"]) == 192


def test_tags_are_replaced_as_a_whole_and_at_once(vm):
    vm.power("start")
    vm.set(tags="old")
    vm.set(tags="b;a")
    assert sorted(vm.config()["tags"].split(";")) == ["a", "b"]


def test_smbios_keeps_a_mark(vm):
    family, uuid = base64.b64encode(b"kubewright:a:b:c").decode(), options(vm.config()["smbios1"])["uuid"]
    vm.set(smbios1=f"base64=1,family={family},uuid={uuid}")
    assert options(vm.config()["smbios1"]) == {"base64": "1", "family": family, "uuid": uuid}


def test_a_disk_grows_while_it_runs_and_never_shrinks(vm):
    vm.power("start")
    vm.task("PUT", f"{vm.path}/resize", disk="virtio0", size="2G")
    assert size_of(vm.config()["virtio0"]) == 2 * GIB
    with refused("shrinking disks is not supported"):
        vm.task("PUT", f"{vm.path}/resize", disk="virtio0", size="1G")


def test_only_the_start_checks_an_mtu(vm):
    assert int(obstacles.bridges_of(vm.api, vm.site.host)[vm.site.bridge].get("mtu", 1500)) < 65520
    vm.set(net0=vm.config()["net0"] + ",mtu=65520")
    with refused("bigger than the bridge MTU"):
        vm.power("start")


def test_only_the_start_checks_vcpus(vm):
    vm.set(vcpus=2)
    with refused("QEMU exited"):
        vm.power("start")


def test_an_edit_checks_the_cpu_type_and_the_balloon(vm):
    known = {row["name"] for row in vm.api.get(f"/nodes/{vm.site.host}/capabilities/qemu/cpu")}
    assert {"host", "x86-64-v2-AES"} <= known and "abacus" not in known
    with refused("cputype 'abacus' is not defined"):
        vm.set(cpu="abacus")
    vm.set(balloon=128)
    with refused("balloon value too large"):
        vm.set(memory=64)


def test_protection_allows_a_stop_and_refuses_a_detach_and_a_deletion(vm):
    vm.power("start")
    with refused("is running"):
        vm.task("DELETE", vm.path)
    vm.set(protection=1)
    vm.power("stop")
    with refused("protection mode enabled"):
        vm.set(delete="virtio0")
    with refused("protection mode enabled"):
        vm.task("DELETE", vm.path)


def test_a_repeated_new_disk_makes_a_second_volume_unless_the_digest_stops_it(vm):
    request = {"virtio1": f"{vm.site.storage}:1,serial=data", "digest": vm.row("digest")["value"]}
    vm.task("POST", f"{vm.path}/config", **request)
    with refused("file change by other user"):
        vm.task("POST", f"{vm.path}/config", **request)
    first = options(vm.config()["virtio1"], "file")["file"]
    vm.task("POST", f"{vm.path}/config", virtio1=request["virtio1"])
    assert vm.config()["unused0"] == first


@pytest.mark.parametrize("force", [None, 1])
def test_a_deleted_disk_stays_as_unused_unless_forced(vm, force):
    vm.set(virtio1=f"{vm.site.storage}:1")
    vm.set(delete="virtio1", force=force)
    assert ("unused0" in vm.config()) == (not force) and "virtio1" not in vm.config()


def test_on_a_running_vm_a_disks_backup_flag_changes_at_once_and_its_cache_waits(vm):
    vm.power("start")
    vm.set(virtio0=vm.config()["virtio0"] + ",backup=0")
    vm.set(virtio0=vm.config()["virtio0"] + ",cache=writeback")
    row = vm.row("virtio0")
    assert "backup=0" in row["value"] and "cache" not in row["value"] and "cache=writeback" in row["pending"]
