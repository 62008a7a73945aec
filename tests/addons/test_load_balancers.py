"""Pools of load-balancer addresses, from the stack file to Cilium's objects."""

import random
from ipaddress import ip_address, ip_network
from itertools import pairwise

import pytest

from kubewright.model.addons import cilium
from kubewright.model.changes import changes, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Plan
from tests.model.samples import KUBE_PROXY, plan

INSIDE, ROUTED, EXPOSED = "192.0.2.200-192.0.2.220", "198.51.100.0/27", {"exposed": "true"}
BGP = {"network.bgp": {"asn": 64513, "peers": [{"address": "192.0.2.1", "asn": 64512}]}}
POOLS = {"inside": {"ranges": [INSIDE]}, "routed": {"ranges": [ROUTED], "announce": "bgp", "selector": EXPOSED}}
NO_L2 = {"addons.cilium.values.l2announcements.enabled": False}


def having(pools, edits=None, previous=None):
    return plan({"network.loadBalancers": pools} | (edits or {}), previous)


def specs(built, kind):
    objects = cilium.load_balancer_objects(built, built.addons.cilium)
    return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == f"Cilium{kind}"}


def values(built):
    return cilium.values(built, built.addons.cilium)


def test_each_pool_is_an_object_and_is_announced_its_own_way():
    built = having(POOLS, BGP)
    assert refusals(None, built) == []
    assert specs(built, "LoadBalancerIPPool") == {
        "inside": {"blocks": [{"start": "192.0.2.200", "stop": "192.0.2.220"}]},
        "routed": {"blocks": [{"cidr": ROUTED}], "serviceSelector": {"matchLabels": EXPOSED}},
    }
    assert specs(built, "L2AnnouncementPolicy") == {"kubewright": {"loadBalancerIPs": True}}
    [advertisement] = specs(built, "BGPAdvertisement")["kubewright"]["advertisements"]
    assert advertisement["selector"] == {"matchLabels": EXPOSED}
    [instance] = specs(built, "BGPClusterConfig")["kubewright"]["bgpInstances"]
    assert (instance["localASN"], instance["peers"][0]["peerASN"]) == (64513, 64512)
    assert "ebgpMultihop" not in specs(built, "BGPPeerConfig")["kubewright"]
    assert values(built)["bgpControlPlane"] == values(built)["l2announcements"] == {"enabled": True}


def test_bgp_alone_needs_no_l2_and_so_works_beside_kube_proxy():
    far = {"network.bgp.peers": [{"address": "203.0.113.1", "asn": 64512}]}
    built = having({"all": {"ranges": ROUTED, "announce": "bgp"}}, BGP | far | KUBE_PROXY)
    assert refusals(None, built) == [] and "l2announcements" not in values(built)
    assert not specs(built, "L2AnnouncementPolicy")
    [advertisement] = specs(built, "BGPAdvertisement")["kubewright"]["advertisements"]
    assert advertisement["selector"]["matchExpressions"][0]["operator"] == "NotIn"
    assert specs(built, "BGPPeerConfig")["kubewright"]["ebgpMultihop"] > 1


def test_only_the_services_of_l2_pools_are_announced_by_arp():
    built = having(POOLS | {"inside": {"ranges": INSIDE, "selector": {"lan": True}}}, BGP)
    policy = {"loadBalancerIPs": True, "serviceSelector": {"matchLabels": {"lan": "true"}}}
    assert specs(built, "L2AnnouncementPolicy") == {"inside": policy}


@pytest.mark.parametrize(("edits", "sessions"), [({}, 0), (BGP, 1)])
def test_a_list_may_be_routed_once_l2_is_off(edits, sessions):
    built = having([ROUTED], NO_L2 | edits)
    assert refusals(None, built) == []
    assert specs(built, "LoadBalancerIPPool") == {"kubewright": {"blocks": [{"cidr": ROUTED}]}}
    assert len(specs(built, "BGPClusterConfig")) == sessions


def routed(*ranges):
    return {"a": {"ranges": list(ranges), "announce": "none"}}


@pytest.mark.parametrize(
    ("pools", "edits", "message"),
    [
        ({"a": [ROUTED]}, {}, "network.loadBalancers.a.ranges: 198.51.100.0/27 is outside the subnet"),
        ({"a": []}, {}, "network.loadBalancers.a.ranges: is empty"),
        ({"a": {"range": INSIDE}}, {}, "network.loadBalancers.a.range: unknown key; did you mean ranges?"),
        ({"a": {"announce": "l2"}}, {}, "network.loadBalancers.a.ranges: is missing"),
        ({"A b": [INSIDE]}, {}, "is not a valid name"),
        ({"a": [INSIDE], "b": ["192.0.2.220"]}, {}, "overlaps network.loadBalancers.a.ranges"),
        (routed(ROUTED, "198.51.100.9"), {}, "overlaps network.loadBalancers.a.ranges"),
        (routed("10.96.0.0/27"), {}, "overlaps network.services"),
        (routed("192.0.2.8/29"), {}, "overlaps network.vip"),
        (routed("192.0.0.0/16"), {}, "is outside the subnet"),
        (routed("2001:db8::/112"), {}, "there is no IPv6 network"),
        (POOLS, {}, "network.loadBalancers.routed.announce: bgp has no router"),
        ([INSIDE], BGP, "network.bgp: has nothing to announce"),
        (POOLS, BGP | {"network.bgp.peers": []}, "network.bgp.peers: is empty"),
        (POOLS, BGP | {"network.bgp.asn": 0}, "network.bgp.asn: 0 is out of range"),
        (POOLS, BGP | {"network.bgp.peers": [{"address": "192.0.2.1", "asn": 1}] * 2}, "is listed twice"),
        (POOLS, BGP | {"network.bgp.peers": {"address": "2001:db8::1", "asn": 1}}, "is IPv6"),
        (POOLS, BGP | {"network.cni": "flannel"}, "only Cilium hands these out"),
        (POOLS, BGP | NO_L2, "leaves network.loadBalancers.inside unannounced"),
        (POOLS, BGP | KUBE_PROXY, "Cilium cannot announce"),
        (POOLS, BGP | {"addons.cilium.values.bgpControlPlane.enabled": False}, "leaves network.bgp unused"),
        (POOLS, BGP | {"addons.cilium.version": "1.15.9"}, "needs Cilium 1.16"),
    ],
)
def test_a_mistake_gets_one_message(pools, edits, message):
    try:
        found = refusals(None, having(pools, edits))
    except ConfigError as error:
        found = error.problems
    assert len(found) == 1 and message in found[0], found


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([INSIDE], {"inside": [INSIDE]}),
        ({"inside": [INSIDE]}, [INSIDE]),
        ({"old": [INSIDE]}, {"new": [INSIDE]}),
        ([INSIDE, "192.0.2.99"], {"a": [INSIDE], "b": ["192.0.2.99"]}),
        ([INSIDE], {"a": ["192.0.2.200-192.0.2.209"], "b": ["192.0.2.210-192.0.2.220"]}),
        ({"a": [INSIDE], "b": ["192.0.2.99"]}, {"a": ["192.0.2.99"], "b": [INSIDE]}),
        (["192.0.2.240/28"], {"a": ["192.0.2.240-192.0.2.254"]}),
    ],
)
def test_the_same_addresses_written_otherwise_change_no_object(before, after):
    old = having(before)
    new = having(after, previous=old)
    for kind in ("LoadBalancerIPPool", "L2AnnouncementPolicy"):
        assert specs(new, kind) == specs(old, kind)
    assert (values(new), changes(old, new), refusals(old, new)) == (values(old), [], [])
    assert having(after, previous=Plan.model_validate_json(new.model_dump_json())) == new


def test_a_list_that_gains_a_routed_pool_keeps_its_object():
    old = having([INSIDE])
    new = having(POOLS, BGP, old)
    assert list(specs(new, "LoadBalancerIPPool")) == ["kubewright", "routed"]
    assert specs(new, "LoadBalancerIPPool")["kubewright"] == specs(old, "LoadBalancerIPPool")["kubewright"]
    [change] = changes(old, new)
    assert "BGP" in change.reason and "other addresses" not in change.reason


def test_a_wider_range_keeps_its_block_and_a_narrower_one_says_what_it_costs():
    old = having([INSIDE])
    wider = having({"a": "192.0.2.200-192.0.2.230"}, previous=old)
    assert wider.network.objects_of_pools["kubewright"].blocks == (INSIDE, "192.0.2.221-192.0.2.230")
    [change] = changes(old, having(["192.0.2.200-192.0.2.210"], previous=old))
    assert f"Services in {INSIDE} may get other addresses" in change.reason


def test_addresses_cannot_leave_for_a_pool_with_another_selector():
    old = having([INSIDE, "192.0.2.99"])
    [refusal] = refusals(old, having({"a": [INSIDE], "b": {"ranges": "192.0.2.99", "selector": EXPOSED}}, None, old))
    assert "192.0.2.99-192.0.2.99 would go to a pool with another selector" in refusal


def _served(blocks_and_selectors):
    found = []
    for block, selector in blocks_and_selectors:
        ends = (ip_network(block)[0], ip_network(block)[-1]) if "/" in block else map(ip_address, block.split("-"))
        first, last = map(int, ends)
        found += [(address, str(selector)) for address in range(first, last + 1)]
    return sorted(found)


def test_after_any_edits_the_objects_serve_just_what_the_file_says():
    rng, previous = random.Random(17), None
    for _ in range(60):
        cuts = sorted(rng.sample(range(100, 130), 6))
        pools = {}
        for start, stop in pairwise(cuts):
            if rng.random() < 0.7:
                pool = pools.setdefault(rng.choice("abc"), {"ranges": [], "selector": rng.choice([{}, {}, EXPOSED])})
                pool["ranges"].append(f"192.0.2.{start}-192.0.2.{stop - 1}")
        built = having(pools, previous=previous)
        objects = built.network.objects_of_pools.values()
        assert _served((block, each.selector) for each in objects for block in each.blocks) == _served(
            (block, each["selector"]) for each in pools.values() for block in each["ranges"]
        )
        assert having(pools, previous=built) == built
        previous = built
