"""XSLT that turns the provider's XML into ours, for all that the provider has no input for."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from kubewright.model.plan import Bandwidth, Network, Node
from kubewright.operations.machines.libvirt import hardware, names


class _Stylesheet:
    """Copies the document, but for the rules that are added."""

    def __init__(self) -> None:
        namespace = {"xmlns:xsl": "http://www.w3.org/1999/XSL/Transform"}
        self._root = Element("xsl:stylesheet", namespace, version="1.0")
        self.extend("@*|node()", [])

    def swap(self, match: str, elements: Iterable[Element] = ()) -> None:
        SubElement(self._root, "xsl:template", match=match).extend(elements)

    def extend(self, match: str, elements: Iterable[Element]) -> None:
        copy = SubElement(SubElement(self._root, "xsl:template", match=match), "xsl:copy")
        SubElement(copy, "xsl:apply-templates", select="@*|node()")
        copy.extend(elements)

    def __str__(self) -> str:
        return tostring(self._root, encoding="unicode")


def _seed_disk(path: str) -> Element:
    """Not the provider's IDE drive, which q35 lacks and cloud kernels have no driver for."""
    element = Element("disk", type="file", device="disk")
    SubElement(element, "driver", name="qemu", type="raw")
    SubElement(element, "source", file=path)
    SubElement(element, "target", dev=hardware.SEED_TARGET, bus="virtio")
    SubElement(element, "serial").text = names.SEED_SERIAL
    SubElement(element, "readonly")
    return element


def _bandwidth(limits: Bandwidth | None) -> Element:
    element = Element("bandwidth")
    for direction, rate in zip(("inbound", "outbound"), hardware.rates(limits), strict=True):
        if rate:
            SubElement(element, direction, average=str(rate))
    return element


def _serial_port(node: Node) -> Element:
    element = Element("serial", type="pty")
    SubElement(element, "log", file=f"{names.LOG_FOLDER}/{names.console_log(node.name)}", append="off")
    return element


def domain(node: Node, network: Network, domain_type: str, paths: Sequence[str]) -> str:
    """`paths` are those of the boot disk, each data disk, and the first-boot data."""
    boot, *data, seed = paths
    disks = [hardware.disk(boot, hardware.BOOT_TARGET), _seed_disk(seed)]
    for path, target, disk in zip(data, hardware.DATA_TARGETS, node.disks, strict=False):
        disks.append(hardware.disk(path, target, disk.name))
    devices = [hardware.pci_device(address) for address in hardware.wanted_devices(node)]
    used = len(disks) + len(devices) + len(node.nics) + 3  # the first card, the agent's channel and the random source

    sheet = _Stylesheet()
    sheet.swap("/domain/cpu", [hardware.cpu(domain_type)])
    sheet.swap("/domain/devices/disk")
    sheet.swap("/domain/devices/graphics")  # the provider's default is SPICE, which many builds of QEMU lack
    sheet.extend(
        "/domain/devices",
        [
            *disks,
            *devices,
            Element("controller", type="pci", model="pcie-root"),
            *hardware.ports(used + hardware.SPARE_PORTS),
            _serial_port(node),
            Element("controller", type="usb", model="none"),
            Element("memballoon", model="none"),  # the kubelet counts on all of its memory
        ],
    )
    first = [*hardware.link(network.vlan, network.mtu), _bandwidth(node.bandwidth)]
    sheet.extend("/domain/devices/interface[1]", first)
    for number, nic in enumerate(node.nics, 2):
        sheet.extend(f"/domain/devices/interface[{number}]", hardware.card_settings(nic))
    return str(sheet)


def nat_network(network: Network) -> str:
    """The host takes the gateway's address, not the subnet's first, and serves no DHCP, which would span it all."""
    addresses = [Element("ip", family="ipv4", address=network.gateway, prefix=str(network.prefix))]
    nat = Element("nat")
    if network.gateway6:
        addresses.append(Element("ip", family="ipv6", address=network.gateway6, prefix=str(network.prefix6)))
        nat.set("ipv6", "yes")
    sheet = _Stylesheet()
    sheet.swap("/network/ip")
    sheet.swap("/network/forward/nat")
    sheet.swap("/network/bridge", [Element("bridge", stp="off")])  # else each port waits before it forwards
    sheet.extend("/network/forward", [nat])
    sheet.extend("/network", addresses)
    return str(sheet)
