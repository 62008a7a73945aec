"""Addresses and ranges: every set of them is inside its network, and disjoint from every other."""

import hashlib
from collections.abc import Iterator
from ipaddress import IPv6Address, ip_network
from typing import NamedTuple

from kubewright.model.addons import pool_objects
from kubewright.model.config.addresses import AnyAddress, AnyNetwork, Span
from kubewright.model.config.network import OWN_CNI
from kubewright.model.plan import Network
from kubewright.model.planner import load_balancers, numbering
from kubewright.model.planner.cascade import Group
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.model.words import either

_DEFAULTS = {"pods": "10.244.0.0/16", "services": "10.96.0.0/16"}
_MAX_SERVICE_BITS = 20  # the API server's limit
_MAX_MASK_BITS = 16  # the controller manager's limit on nodes in one pod range


class Claim(NamedTuple):
    """Addresses that one key takes."""

    key: str
    span: Span


def ranges(draft: Draft, which: str) -> list[AnyNetwork]:
    """The pod or service ranges. Where the file has none, they follow the other kind's families."""
    network = draft.config.network
    given = network.pods if which == "pods" else network.services
    families = list(dict.fromkeys(each.version for each in given or network.pods or network.services)) or [4]
    if network.subnet6 and 6 not in families:
        families.append(6)
    # RFC 4193 wants 40 random bits after fd; the name gives the same ones each time.
    digest = hashlib.sha256(draft.name.encode()).hexdigest()
    site = f"fd{digest[:2]}:{digest[2:6]}:{digest[6:10]}"
    derived = {4: _DEFAULTS[which], 6: f"{site}::/52" if which == "pods" else f"{site}:f000::/112"}
    return [*given, *(ip_network(derived[family]) for family in families[len(given) :])]


def problems(draft: Draft) -> Iterator[str]:
    for check in (_backend, _cni, _needs_subnet6, _families, _pod_room, _service_room, load_balancers.problems):
        yield from attempt(check, draft)
    wide = [*attempt(_subnets, draft), *attempt(_inner, draft, "pods"), *attempt(_inner, draft, "services")]
    yield from _overlaps(wide, "node, pod and service ranges must be apart, so change one of the two")
    inside = []
    for claim in _claims(draft):
        faults = list(attempt(_outside, draft, claim))
        yield from faults
        inside += [] if faults else [claim]
    for claim in attempt(_routed, draft):
        yield from _overlaps([*wide, claim], "a routed range must be apart from it, so move one", only=claim)
        inside.append(claim)
    yield from _overlaps(inside, "each needs addresses of its own, so move one of the two")
    cards = [claim for group in draft.groups for claim in attempt(_card_claims, group)]
    yield from _overlaps(cards, "each card needs an address of its own, so move one of the two")
    for card in cards:
        yield from _overlaps([*wide, card], "give the card a network of its own", only=card)


def _backend(draft: Draft) -> Iterator[str]:
    network = draft.config.network
    if network.vlan and draft.backend.takes("vlan") and not _bridge(draft):
        yield f"network.vlan: {network.vlan} has no effect on a NAT network; set network.bridge, or remove it"


def _cni(draft: Draft) -> Iterator[str]:
    network = draft.config.network
    if draft.distribution.kubernetes and network.cni not in draft.distribution.cnis:
        takers = either(name for name, each in DISTRIBUTIONS.items() if network.cni in each.cnis)
        own = f"; {OWN_CNI}" if network.cni == "flannel" else ""
        yield f"network.cni: {network.cni} works with {takers} only; use {either(draft.distribution.cnis)}{own}"
    if network.load_balancers and (network.cni != "cilium" or not draft.distribution.kubernetes):
        yield "network.loadBalancers: only Cilium hands these out, and it is not installed; remove them, or use Cilium"


def _needs_subnet6(draft: Draft) -> Iterator[str]:
    network = draft.config.network
    if not network.subnet6:
        for key, given in (("pods", network.pods), ("services", network.services)):
            for each in given:
                if each.version == 6:
                    yield f"network.{key}: {each} is IPv6, and the nodes have no such address; set network.subnet6"


def _families(draft: Draft) -> Iterator[str]:
    found = {which: ranges(draft, which) for which in _DEFAULTS}
    families = {which: [each.version for each in found[which]] for which in found}
    listed = {which: ", ".join(map(str, found[which][:4])) for which in found}
    repeated = [which for which in found if len(set(families[which])) < len(families[which])]
    for which in repeated:
        if getattr(draft.config.network, which):
            yield f"network.{which}: {listed[which]} repeat a family; give at most one IPv4 and one IPv6 range"
    if not repeated and families["pods"] != families["services"]:
        yield (
            f"network.services: {listed['services']} do not match the families of network.pods ({listed['pods']}); "
            "list the same families, in the same order"
        )


def _pod_room(draft: Draft) -> Iterator[str]:
    masks = draft.config.network.node_mask
    for pods in ranges(draft, "pods") if draft.distribution.kubernetes else ():
        mask, key = masks.ipv4 if pods.version == 4 else masks.ipv6, f"network.nodeMask.ipv{pods.version}"
        bits = mask - pods.prefixlen
        if not 0 <= bits <= _MAX_MASK_BITS:
            longest = min(pods.prefixlen + _MAX_MASK_BITS, pods.max_prefixlen - 2)
            fix = (
                f"use a mask from {pods.prefixlen + 1} to {longest}" if pods.prefixlen < longest else "widen the range"
            )
            yield f"{key}: {mask} cannot split the pod range {pods}; {fix}"
        elif 2**bits < (nodes := draft.count("worker") + draft.count("control-plane")):
            yield (
                f"network.pods: {pods} has room for {2**bits} nodes at /{mask} each, not {nodes}; "
                f"use a /{mask - (nodes - 1).bit_length()} or wider, or raise {key}"
            )


def _service_room(draft: Draft) -> Iterator[str]:
    for each in ranges(draft, "services"):
        widest, narrowest = each.max_prefixlen - _MAX_SERVICE_BITS, each.max_prefixlen - 4
        if not widest <= each.prefixlen <= narrowest:
            yield f"network.services: {each} is a size that Kubernetes refuses; use from /{widest} to /{narrowest}"


def _subnets(draft: Draft) -> Iterator[Claim]:
    yield Claim("network.subnet", Span.of(draft.config.network.subnet))
    if subnet6 := draft.config.network.subnet6:
        yield Claim("network.subnet6", Span.of(subnet6))


def _inner(draft: Draft, which: str) -> Iterator[Claim]:
    for each in ranges(draft, which) if draft.distribution.kubernetes else ():
        default = "" if each in getattr(draft.config.network, which) else " (the default)"
        yield Claim(f"network.{which}", Span.of(each)._replace(text=f"{each}{default}"))


def _run(first: AnyAddress, count: int = 1) -> Span:
    last = type(first)(min(int(first) + count - 1, 2**first.max_prefixlen - 1))
    return Span(first, last, f"{first}-{last}" if count > 1 else str(first))


def _claims(draft: Draft) -> Iterator[Claim]:
    for key in ("gateway", "vip"):
        yield from attempt(_single, draft, key)
    yield from attempt(_gateway6_claim, draft)
    for name in attempt(lambda: draft.config.pools):
        yield from attempt(_pool_claims, draft, name)
    yield from attempt(lambda: [Claim(*each) for each in load_balancers.spans(draft, routed=False)])


def _routed(draft: Draft) -> Iterator[Claim]:
    return (Claim(*each) for each in load_balancers.spans(draft, routed=True))


def _single(draft: Draft, key: str) -> Iterator[Claim]:
    if address := getattr(draft.config.network, key):
        yield Claim(f"network.{key}", _run(address))


def _gateway6(draft: Draft) -> IPv6Address | None:
    network = draft.config.network
    if network.subnet6 and not network.gateway6 and not _bridge(draft):
        return network.subnet6.network_address + 1
    return network.gateway6


def _gateway6_claim(draft: Draft) -> Iterator[Claim]:
    if (gateway := _gateway6(draft)) and not (gateway.is_link_local and draft.config.network.subnet6):
        yield Claim("network.gateway6", _run(gateway))


def _pool_claims(draft: Draft, name: str) -> Iterator[Claim]:
    return map(Claim._make, numbering.claims(draft, name))


def _card_claims(group: Group) -> Iterator[Claim]:
    return map(Claim._make, numbering.card_claims(group))


def _outside(draft: Draft, claim: Claim) -> Iterator[str]:
    key, span = claim
    subnet = draft.config.network.subnet if span.first.version == 4 else draft.config.network.subnet6
    if not subnet:
        yield f"{key}: {span.text} is IPv6, and there is no IPv6 network; set network.subnet6, or remove it"
    elif span.first not in subnet:
        routed = ", or give a named pool `announce: bgp`" if key.startswith("network.loadBalancers") else ""
        yield f"{key}: {span.text} is outside the subnet {subnet}; pick from inside it{routed}"
    elif span.last not in subnet:
        yield f"{key}: {span.text} runs past the end of the subnet {subnet}; start lower, or take fewer"
    elif "/" in span.text:
        return  # the pool leaves out the subnet's ends, which a CIDR block cannot keep clear of
    elif span.first == subnet.network_address or (subnet.version == 4 and span.last == subnet.broadcast_address):
        yield f"{key}: {span.text} takes the network or broadcast address of {subnet}; keep clear of both ends"


def _overlaps(claims: list[Claim], fix: str, only: Claim | None = None) -> Iterator[str]:
    """Each claim against the first earlier one that it meets."""
    for index, claim in enumerate(claims):
        other = next((each for each in claims[:index] if each.span.overlaps(claim.span)), None)
        if other and only in (None, claim):
            yield f"{claim.key}: {claim.span.text} overlaps {other.key} ({other.span.text}); {fix}"


def _bridge(draft: Draft) -> str | None:
    return draft.config.network.bridge or draft.backend.bridge


def build(draft: Draft) -> Network:
    given, kubernetes, gateway6 = draft.config.network, draft.distribution.kubernetes, _gateway6(draft)
    network = Network(
        cni=given.cni if kubernetes else "none",
        subnet=str(given.subnet),
        gateway=str(given.gateway),
        subnet6=str(given.subnet6) if given.subnet6 else None,
        gateway6=str(gateway6) if gateway6 else None,
        vip=str(given.vip) if given.vip and kubernetes else None,
        pods=tuple(map(str, ranges(draft, "pods"))),
        services=tuple(map(str, ranges(draft, "services"))),
        node_mask4=given.node_mask.ipv4,
        node_mask6=given.node_mask.ipv6,
        **load_balancers.fields(draft),
        bridge=_bridge(draft),
        vlan=given.vlan,
        mtu=given.mtu,
        dns=tuple(dict.fromkeys(map(str, given.dns or [given.gateway]))),
        domain=given.domain,
        reserved=tuple(span.text for span in given.reserved),
    )
    return pool_objects.following(network, draft.previous.network) if draft.previous else network
