"""Parts of a domain's XML: as a node asks for them, and as a domain has them."""

from string import ascii_lowercase
from xml.etree.ElementTree import Element, SubElement

from kubewright.model.plan import Bandwidth, Nic, Node

BOOT_TARGET = "vda"
SEED_TARGET = "vdz"
DATA_TARGETS = tuple(f"vd{letter}" for letter in ascii_lowercase[1:-1])
ALIAS = "ua-kubewright-"  # tells our cards and PCI devices from those that the user attached
SPARE_PORTS = 4  # a q35 machine can hot-plug a device only into a free port, and no port


def cpu(domain_type: str) -> Element:
    if domain_type == "kvm":
        return Element("cpu", mode="host-passthrough")
    # QEMU's default model is below x86-64-v2, which Talos needs. Newer ones add instructions that emulate slowly.
    model = Element("cpu", mode="custom", match="exact", check="none")
    SubElement(model, "model", fallback="forbid").text = "Nehalem"
    return model


def rates(bandwidth: Bandwidth | None) -> tuple[int, int]:
    """Inbound and outbound, in libvirt's kilobytes a second. 0 is no limit."""
    limits = bandwidth or Bandwidth()
    return (limits.inbound_mbit or 0) * 125, (limits.outbound_mbit or 0) * 125


def wanted_devices(node: Node) -> list[str]:
    return sorted(device.address.lower() for device in node.devices if device.address)


def attribute(element: Element, path: str, name: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(name, "")


def devices_of(domain: Element) -> dict[str, Element]:
    found = {}
    for device in domain.iterfind("devices/hostdev[@type='pci']"):
        names = ("domain", "bus", "slot", "function")
        parts = (int(attribute(device, "source/address", name) or "0", 16) for name in names)
        found["{:04x}:{:02x}:{:02x}.{:x}".format(*parts)] = device
    return found


def free_ports(domain: Element) -> int:
    ports = {int(it.get("index", "0")) for it in domain.iterfind("devices/controller[@model='pcie-root-port']")}
    return len(ports - {int(it.get("bus", "0"), 16) for it in domain.iterfind("devices/*/address[@type='pci']")})


def ports(count: int) -> list[Element]:
    return [Element("controller", type="pci", model="pcie-root-port") for _ in range(count)]


def disk(path: str, target: str, serial: str | None = None) -> Element:
    """By file: AppArmor's helper cannot resolve a disk that is given as pool and volume, and QEMU is denied it."""
    element = Element("disk", type="file", device="disk")
    SubElement(element, "driver", name="qemu", type="qcow2", discard="unmap")
    SubElement(element, "source", file=path)
    SubElement(element, "target", dev=target, bus="virtio")
    if serial:
        SubElement(element, "serial").text = serial
    return element


def _alias(address: str) -> Element:
    return Element("alias", name=ALIAS + address.lower().replace(":", "-").replace(".", "-"))


def link(vlan: int | None, mtu: int | None) -> list[Element]:
    parts = [Element("mtu", size=str(mtu))] if mtu else []
    if vlan:
        parts.append(Element("vlan"))
        SubElement(parts[-1], "tag", id=str(vlan))
    return parts


def card_settings(nic: Nic) -> list[Element]:
    return [*link(nic.vlan, nic.mtu), _alias(nic.mac)]


def card(nic: Nic) -> Element:
    element = Element("interface", type="bridge")
    SubElement(element, "mac", address=nic.mac.lower())
    SubElement(element, "source", bridge=nic.bridge)
    SubElement(element, "model", type="virtio")
    element.extend(card_settings(nic))
    return element


def pci_device(address: str) -> Element:
    domain, bus, slot, function = (f"0x{part}" for part in address.replace(".", ":").split(":"))
    element = Element("hostdev", mode="subsystem", type="pci", managed="yes")
    SubElement(SubElement(element, "source"), "address", domain=domain, bus=bus, slot=slot, function=function)
    element.append(_alias(address))
    return element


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
