"""Parts of a domain's XML: as a node asks for them, and as a domain has them."""

from xml.etree.ElementTree import Element, SubElement

from kubewright.model.plan import Bandwidth, Node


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
