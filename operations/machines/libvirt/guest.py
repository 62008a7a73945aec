"""A node's existing domain: how it differs from the node, and how to get it there."""

import re
import time
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from kubewright.model.errors import NodeError
from kubewright.model.identity import Mark
from kubewright.model.plan import Libvirt, Node
from kubewright.operations.machines.libvirt import attachments, hardware
from kubewright.operations.machines.libvirt.attachments import Swap, own_disks
from kubewright.operations.machines.libvirt.host import Host, VirshError, aiming_at
from kubewright.operations.machines.libvirt.pool import GIB, Pool
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.reporting.progress import NotYet, say, wait

OFF = "shut off"


def mark_of(domain: Element) -> Mark | None:
    return Mark.find(domain.findtext("description", ""))


def own_mark(domain: Element, cluster_id: str) -> Mark | None:
    """A clone inherits the description, and is not ours."""
    mark = mark_of(domain)
    return mark if mark and (mark.cluster_id, mark.node) == (cluster_id, domain.findtext("name")) else None


def _limits(rates: tuple[int, int]) -> str:
    return "/".join(f"{rate / 125:g}" if rate else "unlimited" for rate in rates)


def _swapped(domain: Element, swaps: list[Swap]) -> Element:
    """With spare ports again, so that the next disk or card needs no restart."""
    for devices in domain.iterfind("devices") if swaps else ():
        for old in (swap.old for swap in swaps if swap.old is not None):
            devices.remove(old)
        devices.extend(swap.new for swap in swaps if swap.new is not None)
        coming = sum(swap.old is None for swap in swaps)
        devices.extend(hardware.ports(coming + hardware.SPARE_PORTS - hardware.free_ports(domain)))
    return domain


class Guest:
    def __init__(self, host: Host, settings: Libvirt, node: Node, mark: Mark) -> None:
        self.host, self.settings, self.node, self.mark = host, settings, node, mark

    def _virsh(self, verb: str, *words: str) -> str:
        return self.host.virsh(verb, "--domain", self.node.name, *words)

    def _xml(self, *flags: str) -> Element:
        return self.host.xml("dumpxml", "--domain", self.node.name, *flags)

    def _undersized(self, domain: Element) -> Iterator[tuple[str, Element, int, int]]:
        """Each disk that must grow: its label, its element, and its size in GiB now and as planned."""
        sizes = {"": self.node.disk_gib} | {disk.name: disk.size_gib for disk in self.node.disks}
        for disk in own_disks(domain, self.mark):
            if (serial := disk.findtext("serial", "")) in sizes:
                report = self._virsh("domblkinfo", "--device", hardware.disk_target(disk))
                capacity = int(re.findall(r"Capacity:\s+(\d+)", report)[0])
                if capacity < sizes[serial] * GIB:
                    yield f"disk {serial}".strip(), disk, capacity // GIB, sizes[serial]

    def _type(self, domain: Element) -> str:
        """`auto` chooses for new machines only."""
        return domain.get("type", "") if self.settings.virtualization == "auto" else self.settings.virtualization

    def _needing_restart(self, domain: Element) -> tuple[str, ...]:
        node = self.node
        pairs = [
            ("cpu", domain.findtext("vcpu"), str(node.cpu), ""),
            ("memory", int(domain.findtext("memory", "0")) // 1024, node.memory_mib, " MiB"),
            ("virtualization", domain.get("type"), self._type(domain), ""),
        ]
        return tuple(f"{what} {old} -> {new}{unit}" for what, old, new, unit in pairs if old != new)

    def _swaps(self, domain: Element) -> list[Swap]:
        return attachments.swaps(domain, self.node, self.mark, self.settings.dropped.get(self.node.name, ()))

    def _possible(self, swaps: list[Swap]) -> list[Swap]:
        """The provider makes a new disk's volume, and a stopped machine is started before that."""

        def has_volume(new: Element | None) -> bool:
            if new is None or new.tag != "disk":
                return True
            return PurePosixPath(hardware.disk_path(new)).name in Pool(self.host, self.settings.pool).volumes()

        return [swap for swap in swaps if has_volume(swap.new)]

    def pending(self) -> Pending:
        domain = self._xml()
        live = [f"{label} {old} -> {new} GiB" for label, _, old, new in self._undersized(domain)]
        if (had := hardware.rates_of(domain)) != (wanted := hardware.rates(self.node.bandwidth)):
            live.append(f"bandwidth {_limits(had)} -> {_limits(wanted)} Mbit/s")
        state = self.host.state(self.node.name)
        stopped = () if state == "running" else ("powered off" if state == OFF else state,)
        plugged, rest = attachments.divide(domain, self._swaps(domain))
        return Pending(
            (*live, *(swap.reason for swap in plugged)),
            (*stopped, *self._needing_restart(domain), *(swap.reason for swap in rest)),
        )

    def update(self) -> None:
        domain = self._xml()
        running = "id" in domain.attrib
        if running and (plugged := self._possible(attachments.divide(domain, self._swaps(domain))[0])):
            for new in (swap.new for swap in plugged if swap.new is not None):
                self.host.submit("attach-device", new, "--domain", self.node.name, "--live", "--config")
            domain = self._xml()
        for _, disk, _, size in list(self._undersized(domain)):
            if running:
                self._virsh("blockresize", "--path", hardware.disk_target(disk), "--size", f"{size}GiB")
            else:
                self.host.virsh("vol-resize", "--vol", hardware.disk_path(disk), "--capacity", f"{size}GiB")
        if hardware.rates_of(domain) != (rates := hardware.rates(self.node.bandwidth)):
            limits = ("--inbound", str(rates[0]), "--outbound", str(rates[1]))
            self._virsh("domiftune", "--interface", self.node.mac, *limits, "--config", *(["--live"] * running))

    def shut_down(self, timeout: float) -> None:
        asked = float("-inf")

        def is_off() -> None:
            nonlocal asked
            state = self.host.state(self.node.name)
            if state == OFF:
                return
            # A guest that is still booting misses the power button, so it is pressed again.
            if time.monotonic() - asked > 10:
                asked = time.monotonic()
                with aiming_at(lambda: self.host.state(self.node.name) != state):
                    self._virsh({"paused": "resume", "crashed": "destroy"}.get(state, "shutdown"))
            raise NotYet(
                f"it is {state}; if it ignores the power button, stop it with "
                f"`virsh -c '{self.host.uri}' destroy {self.node.name}`"
            )

        wait(self.node.name, "the machine to shut down", is_off, timeout)

    def start(self) -> None:
        state = self.host.state(self.node.name)
        if state == "paused":
            self._virsh("resume")
        if state != OFF:
            return
        domain = self._xml("--inactive", "--security-info")
        swaps = self._possible(self._swaps(domain))
        # The definition changes only while the machine is off, so a killed run leaves no change waiting for a reboot.
        if changes := (*self._needing_restart(domain), *(swap.reason for swap in swaps)):
            say(self.node.name, ", ".join(changes))
            self.host.submit("define", _swapped(self._reconfigured(domain), swaps))
        self.update()
        if network := hardware.attribute(domain, "devices/interface[@type='network']/source", "network"):
            with aiming_at(lambda: network in self.host.names("net-list")):
                self.host.virsh("net-start", "--network", network)
        try:
            self._virsh("start")
        except VirshError as error:
            if self.host.state(self.node.name) == OFF:
                raise NodeError(self.node.name, "power on", str(error)) from None

    def _reconfigured(self, domain: Element) -> Element:
        node = self.node
        for tag, value in (("vcpu", node.cpu), ("memory", node.memory_mib * 1024)):
            for element in domain.iterfind(tag):
                element.text = str(value)
        for element in domain.findall("currentMemory"):
            domain.remove(element)
        if domain.get("type") != self._type(domain):
            domain.set("type", self._type(domain))
            for element in domain.findall("cpu"):
                domain.remove(element)
            domain.append(hardware.cpu(self._type(domain)))
        return domain
