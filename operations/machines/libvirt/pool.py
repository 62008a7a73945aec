"""The storage pool that holds base images and disks."""

import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import IO
from xml.etree.ElementTree import Element, SubElement

from kubewright.operations.machines.libvirt import names
from kubewright.operations.machines.libvirt.host import Host, VirshError, aiming_at
from kubewright.operations.reporting.progress import say, wait

GIB = 2**30
FILE_POOLS = ("dir", "fs", "netfs")  # the kinds that can hold qcow2 files

_making = threading.Lock()


@dataclass(frozen=True)
class Volume:
    path: str
    capacity: int
    allocation: int
    backing: tuple[str, str] | None  # path and format

    @property
    def is_blank(self) -> bool:
        """A new qcow2 file is three clusters of 64 KiB and a small table. The first write adds two more."""
        return self.allocation < 320 * 1024


class Pool:
    def __init__(self, host: Host, name: str) -> None:
        self.host, self.name = host, name

    def exists(self) -> bool:
        return self.name in self.host.names("pool-list", "--all")

    def is_active(self) -> bool:
        return self.name in self.host.names("pool-list")

    def describe(self) -> Element:
        return self.host.xml("pool-dumpxml", "--pool", self.name)

    def ensure(self) -> None:
        with _making:
            if self.is_active():
                return
            if not self.exists():
                say(self.host.name, f"making the storage pool {self.name}")
                with aiming_at(self.exists):
                    self.host.submit("pool-define", self._definition())
                self.host.virsh("pool-autostart", "--pool", self.name)
            build = ["--build"] if self.describe().get("type") == "dir" else []  # on other kinds it formats
            with aiming_at(self.is_active):
                self.host.virsh("pool-start", "--pool", self.name, *build)

    def _definition(self) -> Element:
        pool = Element("pool", type="dir")
        SubElement(pool, "name").text = self.name
        target = SubElement(pool, "target")
        SubElement(target, "path").text = f"{names.POOL_FOLDER}/{self.name}"
        # The provider makes every volume world-readable, and they hold keys: only QEMU's group may enter.
        label = self.host.capabilities.findtext("host/secmodel[model='dac']/baselabel", "")
        if qemu := re.fullmatch(r"\+\d+:\+(\d+)", label):
            permissions = SubElement(target, "permissions")
            SubElement(permissions, "mode").text = "0710"
            SubElement(permissions, "group").text = qemu[1]
        return pool

    def refresh(self) -> None:
        attempt = partial(self.host.virsh, "pool-refresh", "--pool", self.name)
        wait(self.host.name, f"the storage pool {self.name}", attempt, timeout=300)

    def volumes(self) -> list[str]:
        if not self.is_active():
            return []
        self.refresh()
        rows = self.host.virsh("vol-list", "--pool", self.name).splitlines()
        return [row.partition(" /")[0].strip() for row in rows if row.strip()]

    def volume(self, name: str) -> Volume:
        xml = self.host.xml("vol-dumpxml", "--pool", self.name, "--vol", name)
        base = xml.find("backingStore/format")
        return Volume(
            path=xml.findtext("target/path", ""),
            capacity=int(xml.findtext("capacity", "0")),
            allocation=int(xml.findtext("allocation", "0")),
            backing=None if base is None else (xml.findtext("backingStore/path", ""), base.get("type", "")),
        )

    def create(self, name: str, capacity: int, kind: str, backing: tuple[str, str] | None = None) -> None:
        base = ["--backing-vol", backing[0], "--backing-vol-format", backing[1]] if backing else []
        size = ["--capacity", f"{capacity}b", "--allocation", "0"]
        self.host.virsh("vol-create-as", "--pool", self.name, "--name", name, *size, "--format", kind, *base)

    def delete(self, name: str) -> None:
        self.host.virsh("vol-delete", "--pool", self.name, "--vol", name)

    def blank(self, name: str) -> None:
        """Swap a disk for an empty one, over the same base."""
        volume = self.volume(name)
        self.delete(name)
        self.create(name, volume.capacity, "qcow2", volume.backing)

    def write(self, name: str, offset: int, source: IO[bytes]) -> None:
        """Through a pipe, because virsh reads a file only from its start."""
        reader, writer = os.pipe()

        def feed() -> None:
            with open(writer, "wb") as pipe:
                shutil.copyfileobj(source, pipe, 2**20)

        words = ("--pool", self.name, "--vol", name, "--file", f"/dev/fd/{reader}", "--offset", str(offset))
        with ThreadPoolExecutor(1) as threads, open(reader, "rb"):  # closed first, which ends a feed that nobody reads
            feeding = threads.submit(feed)
            self.host.virsh("vol-upload", *words, timeout=6 * 3600, pass_fds=[reader])
        if failure := feeding.exception():
            raise VirshError(f"the upload of {name} stopped: {failure}; try again")
