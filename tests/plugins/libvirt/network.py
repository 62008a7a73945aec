"""Networks."""

from ipaddress import ip_interface, ip_network
from typing import ClassVar
from xml.etree.ElementTree import Element

from tests.plugins.libvirt.base import Bridged, add, attribute, describe, submit, virsh
from tests.plugins.serve import Call, Failure, Properties


class Network(Bridged):
    inputs = frozenset({"name", "mode", "addresses", "mtu", "autostart", "xml"})
    replaces = frozenset({"name", "mode", "addresses", "xml"})
    computed = frozenset({"autostart"})
    blocks: ClassVar = {"xml": frozenset({"xslt"})}

    def create(self, call: Call) -> tuple[str, Properties]:
        name = call.news["name"]
        network = Element("network")
        add(network, "name", name)
        add(network, "forward", mode=call.news.get("mode", "nat"))
        add(network, "bridge", stp="on")
        if mtu := call.news.get("mtu"):
            add(network, "mtu", size=str(mtu))
        for subnet in map(ip_network, call.news.get("addresses", [])):
            # The host takes the first address, and DHCP all the others.
            ip = add(network, "ip", address=str(subnet[1]), family=f"ipv{subnet.version}", prefix=str(subnet.prefixlen))
            add(add(ip, "dhcp"), "range", start=str(subnet[2]), end=str(subnet[-2]))
        submit(call, "net-define", network)
        try:
            virsh(call, "net-start", name)
        except Failure:
            virsh(call, "net-undefine", name)
            raise
        if call.news.get("autostart"):
            virsh(call, "net-autostart", name)
        return self.created(call, virsh(call, "net-uuid", name))

    def observe(self, call: Call, key: str) -> Properties | None:
        if (network := describe(call, "net-dumpxml", key, missing="failed to get network")) is None:
            return None
        subnets = [ip_interface(f"{ip.get('address')}/{ip.get('prefix')}").network for ip in network.iterfind("ip")]
        return {
            "mode": attribute(network, "forward", "mode"),
            "addresses": list(map(str, subnets)),
            "autostart": key in virsh(call, "net-list", "--all", "--autostart", "--uuid"),
        }

    def update(self, call: Call) -> Properties:
        """A new MTU is recorded, and not applied."""
        virsh(call, "net-autostart", call.id, *([] if call.news.get("autostart") else ["--disable"]))
        return call.state | call.news

    def delete(self, call: Call) -> None:
        if call.id in virsh(call, "net-list", "--uuid"):
            virsh(call, "net-destroy", call.id)
        virsh(call, "net-undefine", call.id)  # fails if it is gone
