"""The double as a guest of the Proxmox double: the machine around `machined`."""

import re
import sys
from pathlib import Path

from tests.lab import Daemon
from tests.proxmox.guests import Wire
from tests.talos.double.client import is_drained
from tests.talos.double.config import Config
from tests.talos.double.disk import Disk, Journal

ROOT = Path(__file__).parents[3]
# `machined` exits with 0 to reboot.
FIRMWARE = 'while unshare --pid --fork --kill-child --mount-proc "$@"; do :; done'


class TalosGuest:
    """`shared` is a folder that all nodes of a bench have in common."""

    def __init__(self, shared, boot):
        self.shared, self.name, self.disk, self.journal = shared, boot.name, Disk(boot.folder), Journal(shared)
        self.wire = self.process = None
        # The file name is what the product chose. The URL says what is in the file.
        schematic, version = re.search(
            r"/image/([0-9a-f]{64})/v([\d.]+)/nocloud-amd64\.qcow2$", boot.image_url
        ).groups()
        assert (shared / f"schematic-{schematic}").exists(), f"{boot.image_url} is 404 until its schematic is submitted"
        self.disk.save("system", {"schematic": schematic, "version": version})

    @property
    def config(self):
        return Config(self.disk.config.read_text()) if self.disk.config.exists() else None

    def changed(self, boot):
        """Gives it the machine's hardware, also while it runs. A volume goes with its disk, whatever that is named."""
        devices = {f"vd{chr(ord('a') + int(slot[6:]))}": disk for slot, disk in boot.disks.items() if "virtio" in slot}
        hardware = {name: getattr(boot, name) for name in ("name", "mac", "addresses", "cpu", "memory_mib")}
        disks = {device: {"serial": serial, "size": int(size)} for device, (serial, size) in devices.items()}
        firmware = "uefi" if boot.config.get("bios") == "ovmf" else "bios"
        cards = [text for key, text in boot.config.items() if re.fullmatch(r"net[1-9][0-9]*", key)]
        hardware["cards"] = [re.search(r"(\w\w:){5}\w\w", text)[0].lower() for text in cards]
        was, now = self.disk.load("hardware").get("disks", {}), {it["serial"]: name for name, it in disks.items()}
        homes = {
            label: (now.get(was[home]["serial"]), size) for label, (home, size) in self.disk.load("partitions").items()
        }
        self.disk.save("partitions", {label: each for label, each in homes.items() if each[0]})
        self.disk.save("hardware", hardware | {"disks": disks, "firmware": firmware, "shared": str(self.shared)})

    def start(self, boot):
        self.changed(boot)
        self.wire = Wire(boot)
        self.journal.record(self.name, "power on")
        machined = [sys.executable, "-m", "tests.talos.double.machined", self.disk.folder]
        command = self.wire.command("sh", "-c", FIRMWARE, "firmware", *map(str, machined))
        self.process = Daemon(command, self.disk.folder / "console.log", cwd=ROOT)

    def stop(self):
        """Always as a power cut, which is the harder case for the other nodes."""
        if self.process:
            self.journal.record(self.name, "power off", drained=is_drained(self.disk))
            self.power_cut()

    def power_cut(self):
        if self.process:
            self.process.kill()
            self.wire.close()
            self.process = None

    def destroy(self):
        self.journal.record(self.name, "destroy")
