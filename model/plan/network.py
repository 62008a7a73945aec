"""The nodes' network, and the cluster's ranges."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TYPE_CHECKING, Annotated, Literal

from kubewright.model import edits
from kubewright.model.effects import Edit, arrow, just
from kubewright.model.plan.base import Frozen

if TYPE_CHECKING:
    from kubewright.model.plan import Plan

Announce = Literal["l2", "bgp", "none"]
OWN = "kubewright"  # the name of the objects that there is one of, and of the pool that a list of ranges makes


class AddressPool(Frozen):
    ranges: tuple[str, ...]
    announce: Announce = "l2"
    selector: dict[str, str] = {}  # the labels of the Services that it serves; none means all


class PoolObject(Frozen):
    """A CiliumLoadBalancerIPPool."""

    blocks: tuple[str, ...]
    selector: dict[str, str] = {}


class Peer(Frozen):
    address: str
    asn: int


class Bgp(Frozen):
    asn: int
    peers: tuple[Peer, ...]


def _another_cni(old: "Plan", new: "Plan") -> bool:
    """A cluster that has Talos's Flannel by a patch may move to the key."""
    patched = all(it.talos and it.talos.patched("cluster.network.cni.name") == "flannel" for it in old.control_planes)
    return not (patched and (old.network.cni, new.network.cni) == ("none", "flannel"))


class Network(Frozen):
    cni: Annotated[Literal["cilium", "bridge", "flannel", "none"], Edit("fixed", "network.cni", when=_another_cni)] = (
        "cilium"
    )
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
    load_balancers: tuple[str, ...] = ()  # those of every pool, each a CIDR or "first-last"
    pools: dict[str, AddressPool] = {}  # empty where `loadBalancers` is a list
    # Only where earlier edits left other objects than one for each pool. Ask `objects_of_pools`.
    pool_objects: dict[str, PoolObject] = {}
    bgp: Bgp | None = None
    # None: a network of our own (libvirt, Docker)
    bridge: Annotated[str | None, Edit("rebuild", "network.bridge"), edits.on_own_network("bridge")] = None
    vlan: Annotated[int | None, Edit("rebuild", "network.vlan", "VLAN")] = None
    mtu: Annotated[
        int | None, Edit("rebuild", "network.mtu", "MTU", arrow(unset="default")), edits.on_own_network("mtu")
    ] = None
    dns: Annotated[tuple[str, ...], Edit("update", "network.dns", "name servers", just())] = ()
    domain: Annotated[str | None, Edit("update", "network.domain", "search domain", just())] = None

    @property
    def address_pools(self) -> dict[str, AddressPool]:
        return self.pools or ({OWN: AddressPool(ranges=self.load_balancers)} if self.load_balancers else {})

    @property
    def objects_of_pools(self) -> dict[str, PoolObject]:
        pools = self.address_pools.items()
        return self.pool_objects or {name: PoolObject(blocks=it.ranges, selector=it.selector) for name, it in pools}

    @property
    def subnets(self) -> list[IPv4Network | IPv6Network]:
        """The nodes' own, IPv4 first."""
        return [ip_network(each) for each in (self.subnet, self.subnet6) if each]

    @property
    def prefix(self) -> int:
        return ip_network(self.subnet).prefixlen

    @property
    def prefix6(self) -> int | None:
        return ip_network(self.subnet6).prefixlen if self.subnet6 else None
