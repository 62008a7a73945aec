"""Cilium's objects that hand out the addresses of LoadBalancer Services, and announce them."""

from ipaddress import ip_address

from kubewright.model.addons.values import Values, lookup
from kubewright.model.corrections import usable
from kubewright.model.plan import Cilium, Plan
from kubewright.model.plan.network import OWN, Announce, Bgp

PLURALS = {
    "CiliumLoadBalancerIPPool": "ciliumloadbalancerippools",
    "CiliumL2AnnouncementPolicy": "ciliuml2announcementpolicies",
    "CiliumBGPClusterConfig": "ciliumbgpclusterconfigs",
    "CiliumBGPPeerConfig": "ciliumbgppeerconfigs",
    "CiliumBGPAdvertisement": "ciliumbgpadvertisements",
}
_ADVERTISED = {"kubewright.io/advertise": "true"}
# An advertisement without a selector selects nothing. No Service has this label.
_EVERY_SERVICE = {"matchExpressions": [{"key": "kubewright.io/never", "operator": "NotIn", "values": ["true"]}]}
_HOPS = 32


def selectors(plan: Plan, how: Announce, cilium: Cilium | None = None) -> dict[str, dict[str, str]]:
    """Of the Services that are announced this way, by name. Cilium announces by Service, and not by pool."""
    network, cilium = plan.network, cilium or plan.addons.cilium
    if not network.pools:
        # A list has no `announce`: who routes it turns L2 announcements off.
        l2 = not cilium or lookup(cilium.values, "l2announcements.enabled", True)
        listed = "l2" if l2 else "bgp" if network.bgp else "none"
        return {OWN: {}} if network.load_balancers and how == listed else {}
    found = {name: pool.selector for name, pool in network.pools.items() if pool.announce == how}
    return found if all(found.values()) else {OWN: {}}


def _object(version: str, kind: str, name: str, spec: Values, **metadata: Values) -> Values:
    return {"apiVersion": f"cilium.io/{version}", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _serving(selector: dict[str, str]) -> Values:
    return {"serviceSelector": {"matchLabels": selector}} if selector else {}


def objects(plan: Plan, cilium: Cilium, version: str) -> list[Values]:
    found = []
    for name, pool in plan.network.objects_of_pools.items():
        blocks = [
            {"cidr": block} if "/" in block else {"start": block.split("-")[0], "stop": block.split("-")[-1]}
            for given in pool.blocks
            if (block := usable(given, cilium.unusable))
        ]
        found.append(_object(version, "CiliumLoadBalancerIPPool", name, {"blocks": blocks} | _serving(pool.selector)))
    for name, selector in selectors(plan, "l2", cilium).items():
        spec = {"loadBalancerIPs": True} | _serving(selector)
        found.append(_object("v2alpha1", "CiliumL2AnnouncementPolicy", name, spec))
    return found + (_bgp(plan, plan.network.bgp, version) if plan.network.bgp else [])


def _bgp(plan: Plan, bgp: Bgp, version: str) -> list[Values]:
    network = plan.network
    advertisements = [
        {
            "advertisementType": "Service",
            "service": {"addresses": ["LoadBalancerIP"]},
            "selector": {"matchLabels": selector} if selector else _EVERY_SERVICE,
        }
        for selector in selectors(plan, "bgp").values()
    ]
    families = sorted({"ipv6" if ":" in each else "ipv4" for each in network.load_balancers})
    session: Values = {
        "families": [{"afi": it, "safi": "unicast", "advertisements": {"matchLabels": _ADVERTISED}} for it in families]
    }
    if any(all(ip_address(peer.address) not in each for each in network.subnets) for peer in bgp.peers):
        session["ebgpMultihop"] = _HOPS  # by default the packets of a session die at the first router
    peers = [
        {"name": peer.address, "peerAddress": peer.address, "peerASN": peer.asn, "peerConfigRef": {"name": OWN}}
        for peer in bgp.peers
    ]
    instance = {"name": OWN, "localASN": bgp.asn, "peers": peers}
    return [
        _object(version, "CiliumBGPAdvertisement", OWN, {"advertisements": advertisements}, labels=_ADVERTISED),
        _object(version, "CiliumBGPPeerConfig", OWN, session),
        _object(version, "CiliumBGPClusterConfig", OWN, {"bgpInstances": [instance]}),
    ]
