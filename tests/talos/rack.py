"""Talos doubles on a bridge, with no hypervisor and no Pulumi, for testing the distribution by itself."""

from contextlib import ExitStack

from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.talos import Talos
from kubewright.operations.reporting.progress import NotYet, wait
from tests.lab import require_lab, wait_for
from tests.proxmox.guests import Boot, ip
from tests.talos import jobs
from tests.talos.double.disk import Journal
from tests.talos.double.factory import Factory
from tests.talos.double.guest import TalosGuest

BRIDGE = "rack0"
LIMITS = {"rollout": {"timeout": 180, "healthTimeout": 60}}


class Rack:
    def __init__(self, folder, edits=None):
        require_lab()
        self.folder, self.guests, self.journal = folder, {}, Journal(folder)
        self._stack = ExitStack()
        self.factory = self._stack.enter_context(Factory(folder))
        self.config = jobs.edited(jobs.SMALL, {"cluster.talos.factory": self.factory.url} | LIMITS | (edits or {}))
        ip(f"link add {BRIDGE} type bridge", f"address add 192.0.2.1/24 dev {BRIDGE}")
        ip(f"link set {BRIDGE} address 02:00:00:00:00:01 up")
        self._stack.callback(ip, f"link delete {BRIDGE}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for guest in self.guests.values():
            guest.power_cut()
        self._stack.close()
        assert self.journal.of("crash") == []

    def plan(self, name, edits=None, who=None, previous=None):
        """The distribution for an edited stack file, and one of its nodes."""
        talos = Talos(jobs.job(edits, self.config, who, previous))
        return talos, talos.plan.node(name)

    def machine(self, name, edits=None):
        talos, node = self.plan(name, edits)
        talos.announce_image(node)
        (self.folder / name).mkdir(exist_ok=True)
        disks = [(None, node.disk_gib), *((disk.name, disk.size_gib) for disk in node.disks)]
        cards = {f"net{number}": f"virtio={nic.mac}" for number, nic in enumerate(node.nics, 1)}
        return Boot(
            **node.model_dump(include={"name", "vm_id", "host", "cpu", "memory_mib", "mac"}),
            uuid="",
            config={"bios": talos.plan.proxmox.bios} | cards,
            cidata={},
            dns=[],
            gateways=[],
            bridge=BRIDGE,
            addresses=[f"{node.address}/24"],
            image=node.image.name,
            image_url=node.image.url,
            disks={f"virtio{slot}": disk for slot, disk in enumerate(disks)},
            folder=self.folder / name,
        )

    def power_on(self, name, edits=None):
        boot = self.machine(name, edits)
        if name not in self.guests:
            self.guests[name] = TalosGuest(self.folder, boot)
        self.guests[name].start(boot)
        return self.guests[name]

    def await_health(self, name):
        talos, node = self.plan(name)

        def well():
            if reason := talos.ailment(node):
                raise NotYet(reason)

        wait(name, "health", well, 180, interval=1)

    def await_presence(self, name, presence: Presence):
        talos, node = self.plan(name)
        wait_for(lambda: talos.probe(node) is presence, f"{name} to be {presence.value}")
