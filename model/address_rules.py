"""The cluster's addresses against the other machines that the file names, and the networks of extra cards."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_interface, ip_network
from itertools import combinations
from typing import NamedTuple
from urllib.parse import urlsplit

from kubewright.model.charts import BUILT_IN
from kubewright.model.config.addresses import AnyAddress, Span
from kubewright.model.errors import Mistake
from kubewright.model.plan import Plan
from kubewright.model.words import some


class _Taken(NamedTuple):
    span: Span
    key: str
    what: str
    serves_api: bool = False


def mistakes(plan: Plan) -> Iterator[Mistake]:
    taken = list(_taken(plan))
    for key, address in _named(plan):
        for each in taken:
            if _holds(each.span, address) and not _meant(plan, key, each):
                message = f"{key}: {address} collides with {each.what}; move one of the two"
                yield Mistake(message, (key, address))
                break
    yield from _reserved(plan, taken)
    yield from _cards(plan)


def _reserved(plan: Plan, taken: list[_Taken]) -> Iterator[Mistake]:
    for span in map(_span, plan.network.reserved):
        inside: dict[str, list[_Taken]] = defaultdict(list)
        for each in taken:
            if span.overlaps(each.span):
                inside[each.key].append(each)
        for key, found in inside.items():
            ours = some([each.span.text for each in found])
            message = f"{key}: {ours} overlaps network.reserved ({span.text}); move it out, or reserve less"
            yield Mistake(message, (span.text, [each.span.text for each in found]))


def _holds(span: Span, address: AnyAddress) -> bool:
    return span.overlaps(Span(address, address, ""))


def _meant(plan: Plan, key: str, taken: _Taken) -> bool:
    if key == "network.dns":
        # A name server in the cluster, on an address kept for it, beside one that answers before the cluster is up.
        pinned = taken.span.text in plan.network.load_balancers and taken.span.first == taken.span.last
        return pinned and len(plan.network.dns) > 1
    return key == "cluster.endpoint" and taken.serves_api


def _span(text: str) -> Span:
    if "/" in text:
        return Span.of(ip_network(text))
    return Span(ip_address(text.split("-")[0]), ip_address(text.split("-")[-1]), text)


def _ranges(plan: Plan) -> Iterator[tuple[str, str]]:
    if plan.has_kubernetes:
        yield from (("network.pods", each) for each in plan.network.pods)
        yield from (("network.services", each) for each in plan.network.services)


def _taken(plan: Plan) -> Iterator[_Taken]:
    for node in plan.nodes:
        cards = [nic.address.partition("/")[0] for nic in node.nics if nic.address]
        own = [("firstAddress", node.address), ("firstAddress6", node.address6), *(("nics", each) for each in cards)]
        for key, address in own:
            if address:
                what = f"the address of {node.name} ({plan.key(node, key)})"
                yield _Taken(_span(address), plan.key(node, key), what, node.is_control_plane)
    if plan.network.vip:
        yield _Taken(_span(plan.network.vip), "network.vip", "network.vip", serves_api=True)
    for key, text in (*_ranges(plan), *(("network.loadBalancers", each) for each in plan.network.load_balancers)):
        yield _Taken(_span(text)._replace(text=text), key, f"{key} ({text})")


def _urls(plan: Plan) -> Iterator[tuple[str, str | None]]:
    yield "cluster.endpoint", plan.endpoint
    yield "cluster.kubernetesDownloads", plan.kubernetes_downloads
    yield "cluster.talos.factory", plan.talos_factory
    if plan.proxmox:
        yield from (("proxmox.endpoint", each) for each in plan.proxmox.endpoints)
    if plan.libvirt:
        yield from ((f"libvirt.hosts.{name}", uri) for name, uri in plan.libvirt.hosts.items())
    for registry, mirrors in plan.registry_mirrors.items():
        yield from ((f"cluster.registryMirrors.{registry}", each) for each in mirrors)
    images = {(f"{plan.key(node, 'image')}.url", node.image.url or "") for node in plan.nodes if node.image}
    yield from sorted((key, url) for key, url in images if not url.startswith(f"{plan.talos_factory}/image/"))
    for name, chart in plan.addons.releases().items():
        key = BUILT_IN[name].key if name in BUILT_IN else f"addons.charts.{name}"
        yield (f"{key}.repo", chart.repo) if chart.repo else (f"{key}.chart", chart.chart)
    if plan.addons.cilium:
        yield "addons.cilium.gatewayCrds", plan.addons.cilium.gateway_crds


def _named(plan: Plan) -> Iterator[tuple[str, AnyAddress]]:
    """Host names are left out: what they resolve to is not in the file."""
    yield from (("network.dns", ip_address(each)) for each in plan.network.dns)
    for key, url in _urls(plan):
        with suppress(ValueError):
            yield key, ip_address(urlsplit(url or "").hostname or "")


def _cards(plan: Plan) -> Iterator[Mistake]:
    """A card's whole network is routed to it, however free its own address is."""
    subnets = (("network.subnet", plan.network.subnet), ("network.subnet6", plan.network.subnet6))
    wide = [(key, ip_network(text)) for key, text in (*subnets, *_ranges(plan)) if text]
    for node in plan.nodes:
        cards = [
            (f"{plan.key(node, 'nics')}[{index}].firstAddress", ip_interface(nic.address).network, nic)
            for index, nic in enumerate(node.nics)
            if nic.address
        ]
        clashes = [(key, own, name, other) for key, own, _ in cards for name, other in wide]
        clashes += [
            (key, own, name, other)
            for (name, other, first), (key, own, second) in combinations(cards, 2)
            if (first.bridge, first.vlan) != (second.bridge, second.vlan)  # two paths to one network are fine
        ]
        for key, own, name, other in clashes:
            if own.overlaps(other):
                message = f"{key}: its network {own} overlaps {name} ({other}); give the card a network of its own"
                yield Mistake(message, (node.pool, own, other))
