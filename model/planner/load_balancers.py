"""The pools of addresses for LoadBalancer Services."""

from collections.abc import Iterator
from typing import Any

from kubewright.model.addons.values import lookup
from kubewright.model.config.addresses import Span
from kubewright.model.config.network import LISTED
from kubewright.model.config.problems import key_of
from kubewright.model.plan.network import AddressPool, Announce, Bgp, Peer
from kubewright.model.planner.draft import Draft


def _key(name: str) -> str:
    return "network.loadBalancers" + ("" if name == LISTED else f".{name}.ranges")


def _announce(draft: Draft, name: str) -> Announce:
    network = draft.config.network
    if name != LISTED:
        return network.load_balancers[name].announce
    cilium = draft.config.addons.cilium
    if not cilium or lookup(cilium.merged, "l2announcements.enabled", True):
        return "l2"
    return "bgp" if network.bgp else "none"


def spans(draft: Draft, routed: bool) -> Iterator[tuple[str, Span]]:
    """Each range after its key: those that may lie outside the nodes' networks and do, or all others."""
    network = draft.config.network
    for name, pool in network.load_balancers.items():
        for span in pool.ranges:
            subnet = network.subnet if span.first.version == 4 else network.subnet6
            outside = subnet is not None and not span.overlaps(Span.of(subnet))
            if routed == (outside and _announce(draft, name) != "l2"):
                yield _key(name), span


def problems(draft: Draft) -> Iterator[str]:
    network = draft.config.network
    for name, pool in network.load_balancers.items():
        if not pool.ranges:
            yield f"{_key(name)}: is empty; give a range, or remove the pool"
    by_bgp = [name for name in network.load_balancers if _announce(draft, name) == "bgp"]
    if not network.bgp:
        fix = "add network.bgp, or write `none` if you announce them yourself"
        yield from (f"network.loadBalancers.{name}.announce: bgp has no router to talk to; {fix}" for name in by_bgp)
        return
    if not by_bgp:
        yield "network.bgp: has nothing to announce; give a named pool of network.loadBalancers `announce: bgp`"
    if not network.bgp.peers:
        yield "network.bgp.peers: is empty; list your routers, each with its `address` and `asn`"
    addresses = [peer.address for peer in network.bgp.peers]
    for index, address in enumerate(addresses):
        key = key_of(("network", "bgp", "peers", index, "address"))
        if address in addresses[:index]:
            yield f"{key}: {address} is listed twice; keep one of the two"
        elif address.version == 6 and not network.subnet6 and all(each.version == 4 for each in network.pods):
            yield f"{key}: {address} is IPv6, and the nodes have no such address; set network.subnet6, or remove it"


def fields(draft: Draft) -> dict[str, Any]:
    """Those of the Plan's Network."""
    given = draft.config.network
    pools = {
        name: AddressPool(
            ranges=tuple(span.text for span in pool.ranges),
            announce=pool.announce,
            selector=dict(sorted(pool.selector.items())),
        )
        for name, pool in sorted(given.load_balancers.items())
    }
    peers = tuple(Peer(address=str(peer.address), asn=peer.asn) for peer in given.bgp.peers) if given.bgp else ()
    return {
        "load_balancers": tuple(each for pool in pools.values() for each in pool.ranges),
        "pools": {} if LISTED in pools else pools,
        "bgp": Bgp(asn=given.bgp.asn, peers=peers) if given.bgp else None,
    }
