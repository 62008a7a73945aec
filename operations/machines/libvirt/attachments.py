"""The data disks, extra cards and PCI devices that a domain has to gain or lose. What the user attached stays."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from kubewright.model.errors import NodeError
from kubewright.model.identity import Mark
from kubewright.model.plan import Node
from kubewright.operations.machines.libvirt import hardware, names


@dataclass(frozen=True)
class Swap:
    """One device comes, goes, or takes the place of another."""

    reason: str
    old: Element | None = None
    new: Element | None = None


def own_disks(domain: Element, mark: Mark) -> list[Element]:
    prefix = names.volume_prefix(mark)
    disks = domain.iterfind("devices/disk")
    return [disk for disk in disks if PurePosixPath(hardware.disk_path(disk)).name.startswith(prefix)]


def swaps(domain: Element, node: Node, mark: Mark, dropped: Collection[str]) -> list[Swap]:
    """`dropped` are the MAC and PCI addresses that the node had: an earlier release gave those devices no alias."""
    return [*_disks(domain, node, mark), *_cards(domain, node, dropped), *_devices(domain, node, dropped)]


def divide(domain: Element, found: list[Swap]) -> tuple[list[Swap], list[Swap]]:
    """Those that a running domain can take, each on a free port, and the rest."""
    new = [each for each in found if each.old is None and each.new is not None and each.new.tag != "hostdev"]
    live = new[: hardware.free_ports(domain)]
    return live, [each for each in found if each not in live]


def _disks(domain: Element, node: Node, mark: Mark) -> Iterator[Swap]:
    own = {PurePosixPath(hardware.disk_path(disk)): disk for disk in own_disks(domain, mark)}
    wanted = {names.data_volume(mark, disk): disk for disk in node.disks}
    for path, element in own.items():
        if path.name not in (*wanted, names.boot_volume(mark), names.seed_volume(mark)):
            yield Swap(f"removing the disk {element.findtext('serial')}", old=element)
    taken = {hardware.disk_target(disk) for disk in domain.iterfind("devices/disk")}
    targets = filterfalse(taken.__contains__, hardware.DATA_TARGETS)
    for volume, disk in wanted.items():
        if all(path.name != volume for path in own):
            if not own or not (target := next(targets, None)):
                problem = "it has lost its boot disk, or has no room for another; raise its generation"
                raise NodeError(node.name, f"adding the disk {disk.name}", problem)
            path = next(iter(own)).with_name(volume)
            yield Swap(f"new disk {disk.name}", new=hardware.disk(str(path), target, disk.name))


def _is_ours(device: Element, address: str, dropped: Collection[str]) -> bool:
    return address in dropped or hardware.attribute(device, "alias", "name").startswith(hardware.ALIAS)


def _wiring(card: Element) -> list[str]:
    parts = (("source", "bridge"), ("vlan/tag", "id"), ("mtu", "size"))
    return [hardware.attribute(card, *part) for part in parts]


def _cards(domain: Element, node: Node, dropped: Collection[str]) -> Iterator[Swap]:
    present = {hardware.attribute(card, "mac", "address"): card for card in domain.iterfind("devices/interface")}
    wanted = {nic.mac.lower(): nic for nic in node.nics}
    for mac, card in present.items():
        if mac not in (*wanted, node.mac.lower()) and _is_ours(card, mac, dropped):
            yield Swap(f"removing the card {mac}", old=card)
    for mac, nic in wanted.items():
        card = hardware.card(nic)
        if mac not in present:
            yield Swap(f"new card on {nic.bridge}", new=card)
        elif _wiring(present[mac]) != _wiring(card):
            card.extend(present[mac].iterfind("address"))  # in the same slot it keeps its name in the guest
            yield Swap(f"bridge, VLAN or MTU of the card {mac}", present[mac], card)


def _devices(domain: Element, node: Node, dropped: Collection[str]) -> Iterator[Swap]:
    present, wanted = hardware.devices_of(domain), hardware.wanted_devices(node)
    for address, device in present.items():
        if address not in wanted and _is_ours(device, address, dropped):
            yield Swap(f"removing the device {address}", old=device)
    yield from (Swap(f"new device {it}", new=hardware.pci_device(it)) for it in wanted if it not in present)
