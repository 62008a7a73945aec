"""Data disks and further cards on a running node. Talos takes a config that names absent ones, and waits in silence."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_interface
from typing import Any

from kubewright.model.plan import Disk, Nic, Node
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.machine_config import MachineConfig
from kubewright.operations.distributions.talos.settings import device, volume_name
from kubewright.operations.reporting.progress import NotYet


def in_use(config: MachineConfig) -> set[tuple[str, ...]]:
    """What pods may depend on, so that a node is drained before it loses any. A card goes by its MAC, not its alias."""
    found: set[tuple[str, ...]] = set()
    for title, document in config.sections.items():
        if title.startswith("UserVolumeConfig "):
            if "/dev/disk/by-id/virtio-" in str(document.get("provisioning")):
                found.add(("volume", document["name"]))
        elif re.fullmatch(r"LinkAliasConfig net[1-9][0-9]*", title):
            card = "".join(re.findall(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", str(document.get("selector"))))
            link = config.sections.get(f"LinkConfig {document['name']}", {})
            found |= {("card", card), ("mtu", card, link.get("mtu", ""))}
            found |= {("address", card, each["address"]) for each in link.get("addresses", [])}
    return found


def require_attached(node: Node, api: Api, config: MachineConfig) -> None:
    """Before it gets that config: the kubelet would be given a bare folder in place of a volume that is missing."""
    if disks := _disks(node, config):
        _devices(disks, api.get("disks"))
    if cards := list(_cards(node, config)):
        macs = {link.get("permanentAddr") for link in api.get("links").values()}
        for card in cards:
            if card.mac.lower() not in macs:
                raise NotYet(f"it has no card with the MAC address {card.mac}")


def require_working(node: Node, api: Api, config: MachineConfig) -> None:
    if disks := _disks(node, config):
        volumes = api.get("volumestatuses")
        for disk in disks:
            if (status := volumes.get(f"u-{volume_name(disk)}", {})).get("phase") != "ready":
                state = ": ".join(filter(None, (status.get("phase", "unknown"), status.get("errorMessage"))))
                raise NotYet(f"the volume on disk {disk.name} is {state}")
    if addresses := [card.address for card in _cards(node, config) if card.address]:
        held = {ip_interface(each["address"]) for each in api.get("addresses").values()}
        for address in addresses:
            if ip_interface(address) not in held:
                raise NotYet(f"no card has the address {address}")


def wipe(node: Node, api: Api) -> None:
    """In maintenance mode, where no volume holds the disks."""
    disks = _devices(node.disks, api.get("disks", "--insecure"))
    volumes = api.get("discoveredvolumes", "--insecure")
    # A quick wipe of a disk spares the file systems in its partitions.
    partitions = [name for name, volume in volumes.items() if volume.get("parent") in disks]
    api.call("wipe", "disk", *partitions, *disks, "--insecure")


def _devices(disks: Sequence[Disk], found: dict[str, Any]) -> list[str]:
    """The kernel's names, such as vdb."""

    def name_of(disk: Disk) -> str:
        for name, each in found.items():
            if each.get("serial") == disk.name or device(disk) in each.get("symlinks", []):
                return name
        raise NotYet(f"it has no disk with the serial number {disk.name}")

    return [name_of(disk) for disk in disks]


def _disks(node: Node, config: MachineConfig) -> list[Disk]:
    used = in_use(config)
    return [disk for disk in node.disks if ("volume", volume_name(disk)) in used]


def _cards(node: Node, config: MachineConfig) -> Iterator[Nic]:
    used = in_use(config)
    for card in node.nics:
        if (("address", card.mac.lower(), card.address) if card.address else ("card", card.mac.lower())) in used:
            yield card
