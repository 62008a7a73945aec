"""Turning a VM on and off, and with it its guest."""

import hashlib
import io
import re

import pycdlib
import yaml

from tests.proxmox.double.config import commit
from tests.proxmox.double.state import DRIVE, GIB, Refusal, options
from tests.proxmox.guests import Boot


def start(pve, vm):
    with vm.power:
        vm.check_lock(allowed="suspended")
        if vm.running:
            raise Refusal(f"VM {vm.id} already running")
        with pve.lock:
            vm.config.pop("lock", None)
            commit(pve, vm, vm.pending)
            _check(pve, vm)
            boot = describe(pve, vm)
        vm.guest = vm.guest or pve.guests(boot)
        vm.guest.start(boot)
        vm.running = True
        pve.record(vm.name, "start")


def stop(pve, vm, how="stop"):
    with vm.power:
        if vm.running:
            pve.record(vm.name, how)
            if vm.guest:
                vm.guest.stop()
            vm.running = False


def stop_by_api(pve, vm, how):
    if vm.running:
        vm.check_lock()
        stop(pve, vm, how)
        with pve.lock:
            commit(pve, vm, vm.pending)


def destroy(pve, vm, unreferenced=False):
    """Frees the volumes that the VM owns. One of the CSI driver belongs to another id."""
    if vm.guest:
        vm.guest.destroy()
    with pve.lock:
        attached = {options(value).get("file") for value in vm.config.values()}
        for storage in pve.storages:
            shelf = pve.shelf(vm.host, storage)
            for volid, volume in list(shelf.items()):
                if volume.owner == vm.id and (unreferenced or volid in attached):
                    del shelf[volid]
        del pve.vms[vm.id]
    pve.record(vm.name, "destroy")


def _check(pve, vm):
    host = pve.hosts[vm.host]
    if vm.cpu > host.cpus:
        raise Refusal(f"MAX {host.cpus} vcpus allowed per VM on this node")
    if vm.config.get("vcpus", 0) > vm.cpu or options(vm.config.get("cpu"), "cputype")["cputype"] in host.too_new:
        raise Refusal("start failed: QEMU exited with code 1")
    q35 = "q35" in vm.config.get("machine", "")
    for key, value in vm.config.items():
        parts = options(value)
        if re.fullmatch(r"net\d+", key) and parts["bridge"] not in host.bridges:
            raise Refusal(f"bridge '{parts['bridge']}' does not exist")
        if re.fullmatch(r"net\d+", key) and int(parts.get("mtu", 1)) > (
            most := host.mtus.get(parts["bridge"], host.port_mtu)
        ):
            raise Refusal(f"netdev {key}: MTU '{parts['mtu']}' is bigger than the bridge MTU '{most}'")
        if key.startswith("hostpci") and vm.host not in pve.mappings.get(parts["mapping"], ()):
            raise Refusal(f"PCI device mapping not found for '{parts['mapping']}'")
        if key.startswith("hostpci") and parts.get("pcie") == "1" and not q35:
            raise Refusal("q35 machine model is not enabled")
        if q35 and key in ("ide1", "ide3"):
            raise Refusal("start failed: QEMU exited with code 1")


def describe(pve, vm):
    drives = {key: options(value) for key, value in vm.config.items() if DRIVE.fullmatch(key)}
    volumes = {key: pve.volume(vm.host, parts["file"]) for key, parts in drives.items() if ":" in parts["file"]}
    if any(parts["file"].endswith("-cloudinit") for parts in drives.values()):
        cidata = _generated(vm)
    else:
        cidata = next(filter(None, (_from_iso(volume.data) for volume in volumes.values())), {})
    card, system = options(vm.config.get("net0", "")), volumes.get("virtio0")
    folder = pve.folder / "guests" / options(vm.config["smbios1"])["uuid"][:8]
    folder.mkdir(parents=True, exist_ok=True)
    addresses, gateways, dns = _network(yaml.safe_load(cidata.get("network-config", "{}")))
    return Boot(
        name=vm.name,
        vm_id=vm.id,
        host=vm.host,
        uuid=options(vm.config["smbios1"])["uuid"],
        cpu=vm.cpu,
        memory_mib=vm.memory_mib,
        config=dict(vm.config),
        mac=card.get("virtio", "").lower(),
        addresses=addresses,
        gateways=gateways,
        dns=dns,
        bridge=card.get("bridge"),
        image=system and system.source,
        image_url=system and system.url,
        disks={key: (drives[key].get("serial"), one.size // GIB) for key, one in volumes.items() if "virtio" in key},
        cidata=cidata,
        folder=folder,
    )


def _from_iso(data):
    if data[0x8001:0x8006] != b"CD001" or data[0x8028:0x8048].strip().lower() != b"cidata":
        return None
    iso, files = pycdlib.PyCdlib(), {}
    iso.open_fp(io.BytesIO(data))
    for name in next(iso.walk(rr_path="/"))[2]:
        iso.get_file_from_iso_fp(text := io.BytesIO(), rr_path=f"/{name}")
        files[name] = text.getvalue().decode()
    return files


def _generated(vm):
    """Proxmox's own drive, as QemuServer/Cloudinit.pm writes it, except that a netmask is left as a prefix."""
    ip = options(vm.config.get("ipconfig0", ""))
    subnets = [
        {"type": kind, "address": ip[address], "gateway": ip.get(gateway)}
        for kind, address, gateway in (("static", "ip", "gw"), ("static6", "ip6", "gw6"))
        if address in ip
    ]
    mac = options(vm.config["net0"])["virtio"].lower()
    card = {"type": "physical", "name": "eth0", "mac_address": mac, "subnets": subnets}
    servers = {"type": "nameserver", "address": vm.config.get("nameserver", "").split()}
    user = f"#cloud-config\nhostname: {vm.name}\nmanage_etc_hosts: true\n"
    network = yaml.safe_dump({"version": 1, "config": [card, servers]})
    meta = f"instance-id: {hashlib.sha1((user + network).encode()).hexdigest()}\n"
    return {"user-data": user, "network-config": network, "meta-data": meta}


def _network(config):
    if config.get("version") == 1:
        card, servers = config["config"]
        gateways = [subnet["gateway"] for subnet in card["subnets"] if subnet["gateway"]]
        return [subnet["address"] for subnet in card["subnets"]], gateways, servers["address"]
    card = next(iter(config.get("ethernets", {}).values()), {})
    gateways = [card[key] for key in ("gateway4", "gateway6") if key in card]
    gateways += [route["via"] for route in card.get("routes", ())]
    return card.get("addresses", []), gateways, card.get("nameservers", {}).get("addresses", [])
