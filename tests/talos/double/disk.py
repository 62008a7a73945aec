"""What a node keeps across boots, and the bench's journal."""

import json
import shutil
import time
from pathlib import Path

MIB, GIB = 1 << 20, 1 << 30
# By label: index, start and size in MiB. An image holds EFI, BIOS, BOOT and META. The first boot deletes the unused
# loader's partitions, and puts STATE in the gap, most of which stays empty.
SYSTEM_PARTITIONS = {
    "bios": {"STATE": (1, 1, 100), "BIOS": (2, 2102, 1), "BOOT": (3, 2103, 2000), "META": (4, 4103, 1)},
    "uefi": {"EFI": (1, 1, 2101), "STATE": (2, 2102, 100), "META": (4, 4103, 1)},
}
EPHEMERAL_START = 4104 * MIB


def write(path, text):
    """Whole or not at all, as the power may go at any time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (scratch := path.with_name(path.name + ".new")).write_text(text)
    scratch.replace(path)


class Disk:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.config = self.folder / "STATE/config.yaml"
        self.ephemeral = self.folder / "EPHEMERAL"
        self.etcd = self.ephemeral / "lib/etcd"
        self.registered = self.ephemeral / "lib/kubelet/pki"

    def load(self, name):
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def save(self, name, value):
        write(self.folder / f"{name}.json", json.dumps(value))

    def wipe(self, label):
        shutil.rmtree(self.folder / label, ignore_errors=True)

    def fault(self, name):
        """A file that makes the node misbehave while it exists: unmounted, full, names, clock or rollback."""
        return self.folder / f"fault-{name}"


class Journal:
    """What happened on all nodes, in order."""

    def __init__(self, shared):
        self.path = Path(shared) / "journal.jsonl"

    def record(self, node, what, **details):
        with self.path.open("a") as file:
            file.write(json.dumps({"time": time.monotonic(), "node": node, "what": what, **details}) + "\n")

    def read(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()] if self.path.exists() else []

    def of(self, *kinds, since=0):
        return [event for event in self.read() if event["what"] in kinds and event["time"] >= since]
