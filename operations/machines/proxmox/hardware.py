"""What a node's VM is made of, and how a VM's config spells that. No I/O."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kubewright.model.identity import Mark
from kubewright.model.plan import Nic, Node, Plan, Vm

Config = Mapping[str, Any]

GIB = 1 << 30
# Our disks are VirtIO block devices, because the CSI driver takes the SCSI slots.
BOOT_SLOT = "virtio0"
DATA_SLOTS = tuple(f"virtio{number}" for number in range(1, 15))
SEED_SLOT = "virtio15"
CLOUD_INIT_SLOT = "ide2"
_DRIVE = re.compile(r"(virtio|scsi|sata|ide|efidisk|tpmstate|unused)\d+")
_AGENT = "qemu-guest-agent"


def options(text: object, default: str = "") -> dict[str, str]:
    """A property string such as `local:vm-1-disk-0,size=8G`. An item without a key gets `default`."""
    pairs = (item.partition("=") for item in str(text or "").split(",") if item)
    return dict((key, value) if equals else (default, key) for key, equals, value in pairs)


def binding(vm_id: int | None) -> str:
    """Kept beside the mark. A clone or a restored backup has the mark too, but under another id."""
    return f"vm-{vm_id}"


def mark_of(vm_id: int, config: Config) -> Mark | None:
    smbios = options(config.get("smbios1"))
    fields = [smbios.get(key, "") for key in ("family", "version")]
    if smbios.get("base64") == "1":
        with suppress(ValueError):
            fields = [base64.b64decode(field).decode() for field in fields]
    return Mark.find(fields[0]) if fields[1] == binding(vm_id) else None


def cards(plan: Plan, node: Node) -> list[Nic]:
    network = plan.network
    return [Nic(bridge=network.bridge or "vmbr0", mac=node.mac, vlan=network.vlan, mtu=network.mtu), *node.nics]


def tags(plan: Plan, node: Node) -> list[str]:
    """Sorted and in lower case, as Proxmox keeps them."""
    return sorted({tag.lower() for tag in ("kubewright", plan.name, *plan.vm(node).tags)})


def has_agent(plan: Plan, node: Node) -> bool:
    """Without the guest's half, the device stalls shutdowns. Without the device, Talos never finishes booting."""
    software = node.talos.extensions if node.talos else plan.cloud_config(node).get("packages") or ()
    return any(str(name).endswith(_AGENT) for name in software)


def is_pcie(vm: Vm) -> bool:
    return "q35" in vm.machine


def size_of(drive: object) -> int:
    found = re.fullmatch(r"([\d.]+)([KMGT]?)", options(drive).get("size", ""))
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0


def cpu_type(config: Config) -> str:
    return options(config.get("cpu"), "cputype").get("cputype", "kvm64")


def storage_of(drive: object) -> str:
    return options(drive, "file")["file"].partition(":")[0]


def owner_of(volume: str) -> int | None:
    found = re.search(r"[:/]vm-(\d+)-", volume)
    return int(found[1]) if found else None


def volumes(config: Config) -> dict[str, str]:
    """Every volume on a storage that the config names, by slot."""
    files = {slot: options(value, "file").get("file", "") for slot, value in config.items() if _DRIVE.fullmatch(slot)}
    return {slot: file for slot, file in sorted(files.items()) if ":" in file and not file.startswith("/")}


def data_disks(node: Node, config: Config) -> dict[str, str]:
    """The slots of the VM's own disks that have a serial, by that."""
    own = [slot for slot, volume in volumes(config).items() if slot in DATA_SLOTS and owner_of(volume) == node.vm_id]
    return {serial: slot for slot in own if (serial := options(config[slot]).get("serial"))}


def own_slots(node: Node, config: Config) -> list[str]:
    """Those of the disks that the node was given, and not by a person or the CSI driver."""
    data = data_disks(node, config)
    slots = [BOOT_SLOT, *(data.get(disk.name, "") for disk in node.disks), SEED_SLOT, CLOUD_INIT_SLOT, "efidisk0"]
    present = volumes(config)
    return [slot for slot in slots if slot in present and owner_of(present[slot]) == node.vm_id]
