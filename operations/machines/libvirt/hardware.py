"""Parts of a domain's XML: as a node asks for them, and as a domain has them."""

from string import ascii_lowercase
from xml.etree.ElementTree import Element, SubElement

from kubewright.model.plan import Bandwidth, Node
from kubewright.operations.machines.libvirt import names

BOOT_TARGET = "vda"
SEED_TARGET = "vdz"
DATA_TARGETS = tuple(f"vd{letter}" for letter in ascii_lowercase[1:-1])


def cpu(domain_type: str) -> Element:
    if domain_type == "kvm":
        return Element("cpu", mode="host-passthrough")
    # QEMU's default model is below x86-64-v2, which Talos needs. Newer ones add instructions that emulate slowly.
    model = Element("cpu", mode="custom", match="exact", check="none")
    SubElement(model, "model", fallback="forbid").text = "Nehalem"
    return model


def disk(path: str, target: str, serial: str | None = None) -> Element:
    """By file: AppArmor's helper cannot resolve a disk that is given as pool and volume, and QEMU is denied it."""
    element = Element("disk", type="file", device="disk")
    SubElement(element, "driver", name="qemu", type="qcow2", discard="unmap")
    SubElement(element, "source", file=path)
    SubElement(element, "target", dev=target, bus="virtio")
    if serial:
        SubElement(element, "serial").text = serial
    return element


def seed_disk(path: str) -> Element:
    """Not the provider's IDE drive, which q35 lacks and cloud kernels have no driver for."""
    element = Element("disk", type="file", device="disk")
    SubElement(element, "driver", name="qemu", type="raw")
    SubElement(element, "source", file=path)
    SubElement(element, "target", dev=SEED_TARGET, bus="virtio")
    SubElement(element, "serial").text = names.SEED_SERIAL
    SubElement(element, "readonly")
    return element


def pci_device(address: str) -> Element:
    domain, bus, slot, function = (f"0x{part}" for part in address.replace(".", ":").split(":"))
    element = Element("hostdev", mode="subsystem", type="pci", managed="yes")
    SubElement(SubElement(element, "source"), "address", domain=domain, bus=bus, slot=slot, function=function)
    return element


def rates(bandwidth: Bandwidth | None) -> tuple[int, int]:
    """Inbound and outbound, in libvirt's kilobytes a second. 0 is no limit."""
    limits = bandwidth or Bandwidth()
    return (limits.inbound_mbit or 0) * 125, (limits.outbound_mbit or 0) * 125


def bandwidth(limits: Bandwidth | None) -> Element:
    element = Element("bandwidth")
    for direction, rate in zip(("inbound", "outbound"), rates(limits), strict=True):
        if rate:
            SubElement(element, direction, average=str(rate))
    return element


def serial_port(node: Node) -> Element:
    element = Element("serial", type="pty")
    SubElement(element, "log", file=f"{names.LOG_FOLDER}/{names.console_log(node.name)}", append="off")
    return element


def wanted_devices(node: Node) -> list[str]:
    return sorted(device.address.lower() for device in node.devices if device.address)


def attribute(element: Element, path: str, name: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(name, "")


def devices_of(domain: Element) -> list[str]:
    addresses = []
    for address in domain.iterfind("devices/hostdev[@type='pci']/source/address"):
        parts = (int(address.get(part, "0"), 16) for part in ("domain", "bus", "slot", "function"))
        addresses.append("{:04x}:{:02x}:{:02x}.{:x}".format(*parts))
    return sorted(addresses)


def rates_of(domain: Element) -> tuple[int, int]:
    inbound, outbound = (
        int(attribute(domain, f"devices/interface[1]/bandwidth/{direction}", "average") or 0)
        for direction in ("inbound", "outbound")
    )
    return inbound, outbound


def disk_path(disk: Element) -> str:
    return attribute(disk, "source", "file")


def disk_target(disk: Element) -> str:
    return attribute(disk, "target", "dev")
