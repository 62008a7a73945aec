"""The nodes' network, and the cluster's ranges."""

from ipaddress import ip_network
from typing import Annotated, Literal

from kubewright.model import edits
from kubewright.model.effects import Edit, arrow, just
from kubewright.model.plan.base import Frozen


class Network(Frozen):
    cni: Annotated[Literal["cilium", "bridge", "flannel", "none"], Edit("fixed", "network.cni")] = "cilium"
    subnet: Annotated[
        str,
        Edit("rebuild", "network.subnet", "prefix length", of=lambda it: it.prefix, fact="prefix"),
        edits.on_own_network("subnet"),
    ]
    gateway: Annotated[str, Edit("rebuild", "network.gateway"), edits.on_own_network("gateway")]
    subnet6: Annotated[
        str | None,
        Edit("rebuild", "network.subnet6", "IPv6 prefix length", of=lambda it: it.prefix6, fact="prefix6"),
        edits.on_own_network("subnet6"),
    ] = None
    gateway6: Annotated[
        str | None, Edit("rebuild", "network.gateway6", "IPv6 gateway"), edits.on_own_network("gateway6")
    ] = None
    vip: Annotated[str | None, Edit("fixed", "network.vip")] = None
    # the first is the primary family
    pods: Annotated[tuple[str, ...], Edit("fixed", "network.pods", when=edits.has_pods())]
    services: Annotated[tuple[str, ...], Edit("fixed", "network.services", when=edits.has_pods())]
    node_mask4: Annotated[int, Edit("fixed", "network.nodeMask.ipv4", when=edits.has_pods("."))] = 24
    node_mask6: Annotated[int, Edit("fixed", "network.nodeMask.ipv6", when=edits.has_pods(":"))] = 64
    reserved: tuple[str, ...] = ()  # others' addresses, each a CIDR or "first-last"
    load_balancers: tuple[str, ...] = ()  # each a CIDR or "first-last"
    # None: a network of our own (libvirt, Docker)
    bridge: Annotated[str | None, Edit("rebuild", "network.bridge"), edits.on_own_network("bridge")] = None
    vlan: Annotated[int | None, Edit("rebuild", "network.vlan", "VLAN")] = None
    mtu: Annotated[
        int | None, Edit("rebuild", "network.mtu", "MTU", arrow(unset="default")), edits.on_own_network("mtu")
    ] = None
    dns: Annotated[tuple[str, ...], Edit("update", "network.dns", "name servers", just())] = ()
    domain: Annotated[str | None, Edit("update", "network.domain", "search domain", just())] = None

    @property
    def prefix(self) -> int:
        return ip_network(self.subnet).prefixlen

    @property
    def prefix6(self) -> int | None:
        return ip_network(self.subnet6).prefixlen if self.subnet6 else None
