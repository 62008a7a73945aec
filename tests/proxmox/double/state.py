"""What the double remembers, and the API's text forms."""

import hashlib
import re
import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

GIB = 1 << 30
CPU_TYPES = ("host", "max", "kvm64", "qemu64", "x86-64-v2", "x86-64-v2-AES", "x86-64-v3", "x86-64-v4", "EPYC")
DRIVE = re.compile(r"(virtio|scsi|sata|ide|efidisk)\d+")
VOLUME = re.compile(rf"{DRIVE.pattern}|unused\d+")


class Refusal(Exception):
    """An HTTP error, or the failure of a task. Proxmox answers 500 for nearly everything, a missing object too."""

    def __init__(self, message, status=500, errors=None):
        super().__init__(message)
        self.status, self.errors = status, errors


def bad_parameter(key, problem):
    return Refusal("Parameter verification failed.", 400, {key: problem})


class Event(NamedTuple):
    time: float
    name: str
    what: str


class Request(NamedTuple):
    method: str
    path: str
    params: dict
    via: str  # the host whose URL it was sent to


@dataclass
class Host:
    online: bool = True
    cpus: int = 64
    memory: int = 512 * GIB
    used: int = 8 * GIB
    bridges: tuple = ("vmbr0", "vmbr1")
    mtus: dict = field(default_factory=dict)  # by bridge, as its own settings give it
    port_mtu: int = 1500  # what a bridge without one has, and the API does not tell
    quorate: bool = True  # it sees a majority of the hosts
    too_new: tuple = ()  # CPU types with features that this host's CPU lacks


@dataclass
class Storage:
    type: str
    content: set
    shared: bool = False
    free: int = 8000 * GIB
    nodes: tuple = ()  # the hosts that have it, if not all


@dataclass
class Volume:
    content: str
    size: int
    format: str = "raw"
    owner: int | None = None
    data: bytes = b""
    source: str | None = None  # the file that a disk was imported from
    url: str | None = None


@dataclass
class Vm:
    id: int
    host: str
    config: dict
    kind: str = "qemu"
    running: bool = False
    pending: dict = field(default_factory=dict)  # None deletes the key
    forced: set = field(default_factory=set)  # drives whose pending deletion frees the volume
    pool: str | None = None
    ha: bool = False
    guest: Any = None
    power: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self):
        return self.config.get("name", f"VM {self.id}")

    @property
    def digest(self):
        return hashlib.sha1(repr((self.config, self.pending)).encode()).hexdigest()

    def volumes(self):
        """Those that its config names, by key."""
        drives = {key: options(value)["file"] for key, value in self.config.items() if VOLUME.fullmatch(key)}
        return {key: volid for key, volid in drives.items() if ":" in volid}

    def check_lock(self, allowed=None):
        if self.config.get("lock", allowed) != allowed:
            raise Refusal(f"VM is locked ({self.config['lock']})")

    def check_protection(self, what):
        if self.config.get("protection"):
            raise Refusal(f"can't remove {what} - protection mode enabled")

    @property
    def memory_mib(self):
        return int(options(self.config.get("memory", 512), "current")["current"])

    @property
    def cpu(self):
        return int(self.config.get("cores", 1)) * int(self.config.get("sockets", 1))


def options(text, default="file"):
    items = [item.partition("=") for item in str(text).split(",") if item]
    return {(key if equals else default): (value if equals else key) for key, equals, value in items}


def print_options(values, first):
    """As Proxmox rewrites a property string: the main item first, and the rest sorted."""
    head = values[first] if first == "file" else f"{first}={values[first]}"
    return ",".join([head, *(f"{key}={values[key]}" for key in sorted(values) if key != first)])


def print_size(size):
    for unit, factor in (("T", 1 << 40), ("G", GIB), ("M", 1 << 20), ("K", 1 << 10)):
        if size % factor == 0:
            return f"{size // factor}{unit}"
    return str(size)


def parse_size(text):
    number, unit = re.fullmatch(r"([\d.]+)([KMGT]?)", text).groups()
    return int(float(number) * 1024 ** " KMGT".index(unit or " "))
