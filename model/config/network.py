"""The section `network`."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, GetJsonSchemaHandler, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator

from kubewright.model.config import addresses as net
from kubewright.model.config.section import Section
from kubewright.model.config.settings import LabelKey, LabelValue
from kubewright.model.config.values import Kind, Many, Name, choice, whole
from kubewright.model.plan.network import Announce

LISTED = ""  # the key of the one pool that a list of ranges makes
Asn = Annotated[int, whole(1, 2**32 - 1)]
OWN_CNI = "with `none`, give its chart or manifests under addons at `stage: network`"
_BUILT_IN = choice("cilium", "bridge", "flannel", "none")


def _cni(value: Any) -> Any:
    if str(value).lower() in {"antrea", "calico", "canal", "custom", "kube-ovn", "kube-router", "weave"}:
        raise ValueError(f"is not built in; {OWN_CNI}")
    return _BUILT_IN(value)


Cni = Annotated[Literal["cilium", "bridge", "flannel", "none"], Kind(read=_cni, **_BUILT_IN.schema)]


class NodeMask(Section):
    ipv4: Annotated[int, whole(8, 30)] = Field(24, description="Prefix length of each node's IPv4 pod range.")
    ipv6: Annotated[int, whole(8, 126)] = Field(64, description="Prefix length of each node's IPv6 pod range.")


class AddressPoolConfig(Section):
    short_form = "array"

    ranges: Many[net.Range] = Field(description="Its addresses. Only with `announce: l2` must they be in the subnet.")
    announce: Annotated[Announce, choice("l2", "bgp", "none")] = Field(
        "l2", description="How clients find them: by ARP, by `network.bgp`, or by a route that you make."
    )
    selector: dict[LabelKey, LabelValue] = Field(
        {}, description="The labels that a Service needs to get one of them. Default: any Service may."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"ranges": value} if isinstance(value, list | tuple | str) else value


@cache
def _ranges() -> TypeAdapter[tuple[net.Span, ...]]:
    return TypeAdapter(Many[net.Range])


def _pools(value: Any, by_name: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, Mapping):
        return by_name(value)
    ranges = _ranges().validate_python(value)
    return {LISTED: AddressPoolConfig.model_construct(ranges=ranges)} if ranges else {}


class _OrList:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"type": ["object", "array", "string"], "items": {"type": "string"}}


class PeerConfig(Section):
    address: net.Address = Field(description="The router's address.")
    asn: Asn = Field(description="The router's AS number.")


class BgpConfig(Section):
    asn: Asn = Field(description="The nodes' AS number, such as 64513.")
    peers: Many[PeerConfig] = Field(description="The routers that every node opens a session with.")


class NetworkConfig(Section):
    subnet: net.Cidr4 = Field(description="The nodes' IPv4 network, such as 192.0.2.0/24.")
    gateway: net.Address4 = Field(description="The router's address in `subnet`.")
    vip: net.Address4 | None = Field(
        None,
        description="A free address in `subnet` that floats between the control planes. Several of them need this "
        "or `cluster.endpoint`. It cannot be added later.",
    )
    subnet6: net.Cidr6 | None = Field(None, description="The nodes' IPv6 network. Turns on dual stack.")
    gateway6: net.Address6 | None = Field(
        None,
        description="The IPv6 router, in `subnet6` or link-local. Default: none on a bridge, else the first address.",
    )
    cni: Cni = Field(
        "cilium",
        description="The pod network. `bridge` is for kubeadm and needs no image, `flannel` is for Talos, "
        "and `none` leaves it to an add-on at `stage: network`, or to you.",
    )
    pods: Many[net.Cidr] = Field(
        (),
        description="Pod ranges, one per family; the first is primary. Default: 10.244.0.0/16, and with `subnet6` "
        "a private IPv6 range derived from the cluster's name.",
    )
    services: Many[net.Cidr] = Field(
        (), description="Service ranges, in the order of `pods`. Default: 10.96.0.0/16, and IPv6 as for pods."
    )
    node_mask: NodeMask = Field(default_factory=NodeMask, description="How the pod ranges are split between nodes.")
    reserved: Many[net.Range] = Field(
        (), description="A DHCP range or others' addresses. No node, VIP or load balancer may lie in it."
    )
    load_balancers: Annotated[dict[Name, AddressPoolConfig], WrapValidator(_pools), _OrList()] = Field(
        {}, description="Free addresses that Cilium gives to LoadBalancer Services: a list of ranges, or pools by name."
    )
    bgp: BgpConfig | None = Field(None, description="Has Cilium announce the pools with `announce: bgp` to routers.")
    bridge: net.Bridge | None = Field(
        None, description="The hosts' bridge. Default: `vmbr0` on Proxmox, a NAT network of our own on libvirt."
    )
    vlan: net.Vlan | None = Field(None, description="The VLAN tag on that bridge.")
    mtu: net.Mtu | None = Field(None, description="The MTU of each node's first card.")
    dns: Many[net.Address] = Field((), description="Name servers. Default: the gateway.")
    domain: net.Domain | None = Field(None, description="The nodes' DNS search domain.")
