"""What the Proxmox double starts when it starts a VM."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Boot:
    """A VM at one power-on."""

    name: str
    vm_id: int
    host: str
    uuid: str
    cpu: int
    memory_mib: int
    config: dict
    mac: str
    addresses: list  # with their prefix lengths
    gateways: list
    dns: list
    bridge: str
    image: str | None  # the file that the boot disk was imported from
    image_url: str | None
    disks: dict  # slot: (serial, GiB)
    cidata: dict  # user-data, meta-data and network-config, as text
    folder: Path  # kept for the life of the VM


class Guest(Protocol):
    """Made at a VM's first power-on and kept until its deletion, so it holds what the VM's disk would.

    One that has `changed(boot)` is told of each hot-plug and live migration.
    """

    def start(self, boot: Boot) -> None: ...

    def stop(self) -> None: ...

    def destroy(self) -> None: ...


class Idle:
    """A guest that runs nothing, and remembers how it was started."""

    def __init__(self, boot):
        self.boots = []

    def start(self, boot):
        self.boots.append(boot)

    def stop(self):
        pass

    def destroy(self):
        pass


def ip(*commands, netns=None, check=True):
    prefix = ["-n", netns] if netns else []
    done = subprocess.run(["ip", *prefix, "-batch", "-"], input="\n".join(commands), capture_output=True, text=True)
    assert not (check and done.returncode), f"ip {commands}: {done.stderr}"


def add_address(address, device):
    return f"address add {address} dev {device}" + (" nodad" if ":" in address else "")


class Wire:
    """A network namespace whose eth0 is on the VM's bridge. With `pid`, it is that process's namespace."""

    def __init__(self, boot, pid=None, configure=True):
        self.name = f"vm{boot.vm_id}"
        self._tap = f"tap{boot.vm_id}i0"
        ip(
            f"netns attach {self.name} {pid}" if pid else f"netns add {self.name}",
            f"link add {self._tap} type veth peer name eth0 address {boot.mac} netns {self.name}",
            f"link set {self._tap} master {boot.bridge} up",
        )
        if configure:
            addresses = [add_address(address, "eth0") for address in boot.addresses]
            routes = [f"route add default via {gateway} dev eth0 onlink" for gateway in boot.gateways]
            ip("link set lo up", "link set eth0 up", *addresses, *routes, netns=self.name)

    def command(self, *arguments):
        return ["nsenter", f"--net=/run/netns/{self.name}", *map(str, arguments)]

    def close(self):
        ip(f"link delete {self._tap}", check=False)
        ip(f"netns delete {self.name}", check=False)
