"""One boot of one node. It ends to reboot, and its PID namespace takes etcd and the API server with it."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
import traceback
import uuid
from collections import defaultdict
from pathlib import Path

from tests.talos.double import apid, firewall
from tests.talos.double.client import Failed, is_drained
from tests.talos.double.config import Config, numbers
from tests.talos.double.control_plane import ControlPlane
from tests.talos.double.disk import EPHEMERAL_START, GIB, MIB, Disk, Journal, write
from tests.talos.double.kubelet import Kubelet
from tests.talos.double.specs import Specs

MOUNT_DELAY = 0.5  # apid answers before /var is there
SHUTDOWN_DELAY = 1.0  # and goes on answering after it has agreed to reboot


class Machine:
    def __init__(self, folder):
        self.disk = Disk(folder)
        self.hardware, self.system = self.disk.load("hardware"), self.disk.load("system")
        self.name, self.shared = self.hardware["name"], Path(self.hardware["shared"])
        self.addresses = [address.partition("/")[0] for address in self.hardware["addresses"]]
        self.config = Config(self.disk.config.read_text()) if self.disk.config.exists() else None
        self.stage = "booting" if self.config else "maintenance"
        self.version = numbers(self.system["version"])
        self.boot_id, self.booted = str(uuid.uuid4()), time.monotonic()
        self.mounted = False
        self.logs = defaultdict(list)
        self.specs = self.kubelet = self.control_plane = None

    def record(self, what, **details):
        Journal(self.shared).record(self.name, what, **details)

    def log(self, service, line):
        if self.logs[service][-1:] != [line]:
            self.logs[service].append(line)
            print(f"{time.monotonic():.1f} {service}: {line}", flush=True)

    def repeat(self, service, work, interval):
        def loop():
            while True:
                try:
                    work()
                except Failed as failure:
                    self.log(service, str(failure))
                except Exception:
                    self.record("crash", trace=traceback.format_exc())
                time.sleep(interval)

        threading.Thread(target=loop, daemon=True).start()

    def os_authority(self):
        """A worker has no CA key. Its certificate comes from trustd on a control plane, in return for the token."""
        machine = self.config.machine
        trustd = (
            self.shared / f"trustd-{hashlib.sha256((machine['token'] + machine['ca']['crt']).encode()).hexdigest()}"
        )
        if self.config.is_control_plane and not trustd.exists():
            write(self.disk.folder / "trustd", json.dumps(machine["ca"]))
            (self.disk.folder / "trustd").rename(trustd)
        while not trustd.exists():
            time.sleep(0.2)
        return json.loads(trustd.read_text())

    def boot(self):
        # A VIP does not outlast a reboot.
        subprocess.run(["ip", "address", "flush", "dev", "eth0", "label", "eth0:vip"], capture_output=True, check=False)
        firewall.enforce(self)
        apid.serve(self)
        if self.config:
            time.sleep(MOUNT_DELAY)
            while self.disk.fault("unmounted").exists() or self._lacks_a_user_disk():
                time.sleep(0.1)
            self.provision_volumes(grow=True)
            for folder in ("lib/kubelet", "lib/etcd"):
                (self.disk.ephemeral / folder).mkdir(parents=True, exist_ok=True)
            self.specs = Specs(self)
            self.control_plane = ControlPlane(self) if self.config.is_control_plane else None
            self.kubelet = Kubelet(self)
            self.mounted = True
        threading.Event().wait()

    def _lacks_a_user_disk(self):
        """The boot sequence waits for every device of `machine.disks`."""
        present = {f"/dev/disk/by-id/virtio-{disk['serial']}" for disk in self.disk.load("hardware")["disks"].values()}
        return any(each["device"] not in present for each in self.config.machine.get("disks", []))

    def provision_volumes(self, grow):
        """New volumes are made at any time, but those that exist grow only at boot."""
        sizes, disks = self.disk.load("partitions"), self.disk.load("hardware")["disks"]
        room = {"EPHEMERAL": ("vda", disks["vda"]["size"] * GIB - EPHEMERAL_START - MIB)}
        for volume in self.config.of_kind("UserVolumeConfig"):
            for device, disk in disks.items():
                if f'"/dev/disk/by-id/virtio-{disk["serial"]}"' in volume["provisioning"]["diskSelector"]["match"]:
                    room[f"u-{volume['name']}"] = (device, disk["size"] * GIB - 2 * MIB)
        self.disk.save("partitions", sizes | room if grow else room | sizes)

    def restart(self, why, meanwhile=None, stage="rebooting", **details):
        self.record(why, drained=is_drained(self.disk), **details)

        def sequence():
            if self.config:
                time.sleep(SHUTDOWN_DELAY / 2)
                self.stage = stage
                if self.control_plane:
                    self.control_plane.shut_down()
                self.mounted = False
            time.sleep(SHUTDOWN_DELAY / 2)
            if meanwhile:
                meanwhile()
            os._exit(0)

        threading.Thread(target=sequence).start()


if __name__ == "__main__":
    Machine(sys.argv[1]).boot()
