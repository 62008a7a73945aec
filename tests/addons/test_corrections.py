"""What the rest of a cluster asks of its add-ons, from the stack file to the values, and when a running one gets it."""

import pytest

from kubewright.model.addons import cilium, csi, metrics_server, volcano
from kubewright.model.addons.values import lookup
from kubewright.model.changes import changes, refusals
from kubewright.model.load import warnings
from tests.addons.plans import TOKEN
from tests.model.samples import ADDONS, KUBE_PROXY, KUBEADM, plan, recorded

NAMED = KUBEADM | {"cluster.endpoint": "https://k8s.example.org:443"}
TAINTED = {"pools.work.taints": "gpu:NoSchedule"}
TO_THE_END = {"network.loadBalancers": "192.0.2.240/28"}
EVERYTHING = ADDONS | NAMED | TAINTED | TO_THE_END


def api(built):
    values = cilium.values(built, built.addons.cilium)
    return values["k8sServiceHost"], values["k8sServicePort"]


def blocks(built):
    return cilium.load_balancer_objects(built, built.addons.cilium)[0]["spec"]["blocks"]


def tolerating(built):
    addons = built.addons
    found = {
        "cilium": lookup(cilium.values(built, addons.cilium), "hubble.relay.tolerations"),
        "proxmox-csi": csi.values(built.proxmox, addons.csi, TOKEN, None).get("tolerations"),
        "metrics-server": metrics_server.values(addons.metrics_server, None).get("tolerations"),
        "volcano": lookup(volcano.values(addons.volcano, ""), "custom.default_tolerations"),
    }
    return [name for name, tolerations in found.items() if tolerations]


def test_with_kubeadm_cilium_prefers_the_vip_to_a_name():
    assert api(plan(NAMED)) == ("192.0.2.10", 6443)
    assert api(plan(NAMED | {"network.vip": None})) == ("k8s.example.org", 443)
    assert api(plan({"cluster.endpoint": "k8s.example.org"})) == ("localhost", 7445)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("192.0.2.240/28", {"start": "192.0.2.240", "stop": "192.0.2.254"}),
        ("192.0.2.0/29", {"start": "192.0.2.1", "stop": "192.0.2.7"}),
        ("192.0.2.254/31", {"start": "192.0.2.254", "stop": "192.0.2.254"}),
        ("2001:db8::/126", {"start": "2001:db8::1", "stop": "2001:db8::3"}),
        ("192.0.2.208/28", {"cidr": "192.0.2.208/28"}),
    ],
)
def test_the_pool_never_holds_an_end_of_the_subnet(block, expected):
    network = {"network.gateway": "192.0.2.9", "network.subnet6": "2001:db8::/64"}
    built = plan(network | {"network.loadBalancers": [block, "192.0.2.128/30"]})
    assert blocks(built) == [expected, {"cidr": "192.0.2.128/30"}]


def test_a_cluster_with_no_node_for_the_add_ons_is_a_warning():
    assert warnings(plan(TAINTED)) == []
    (warning,) = warnings(plan(TAINTED | {"pools.control.taints": "etcd:NoSchedule"}))
    assert warning.startswith("pools.control.taints: every node has a taint of yours")


def test_a_stack_of_an_earlier_release_keeps_what_it_has_and_is_told():
    standing = recorded(EVERYTHING)
    assert plan(EVERYTHING, standing) == standing
    grown = plan(EVERYTHING | {"pools.work.count": 3}, standing)
    assert (api(grown), blocks(grown), tolerating(grown)) == (
        ("k8s.example.org", 443),
        [{"cidr": "192.0.2.240/28"}],
        [],
    )
    assert [change.node for change in changes(standing, grown)] == ["lab-work-3"]
    assert sum("edit any of this add-on's settings" in warning for warning in warnings(grown)) == 6
    assert not any("add-on" in warning for warning in warnings(plan(EVERYTHING)))


def test_an_edit_of_an_add_on_brings_its_corrections_and_no_others():
    standing, edits = recorded(EVERYTHING), EVERYTHING | {"addons.cilium.version": "1.20.2"}
    new = plan(edits, standing)
    assert (api(new), blocks(new)[0]["stop"], tolerating(new)) == (("192.0.2.10", 6443), "192.0.2.254", ["cilium"])
    (change,) = changes(standing, new)
    assert all(words in change.reason for words in ("1.20.0 -> 1.20.2", "by the VIP", "control plane", "broadcast"))
    assert plan(edits, new) == new


def test_an_edit_that_makes_the_need_brings_that_correction_alone():
    standing = recorded(ADDONS | NAMED | {"network.loadBalancers": "192.0.2.240/29"})
    wider = plan(ADDONS | NAMED | TO_THE_END, standing)
    assert (api(wider), blocks(wider)[0]["stop"], tolerating(wider)) == (("k8s.example.org", 443), "192.0.2.254", [])


def test_a_correction_that_would_change_nothing_is_no_warning():
    assert warnings(plan(ADDONS, recorded(ADDONS))) == []


@pytest.mark.parametrize(
    ("start", "edits", "expected"),
    [
        (KUBE_PROXY, {"network.loadBalancers": "192.0.2.208/28"}, "cannot announce network.loadBalancers"),
        (KUBE_PROXY, {"addons.cilium.gatewayApi": True}, "cannot serve the Gateway API"),
        ({}, {"network.loadBalancers": "192.0.2.255/32"}, "192.0.2.255/32 is the subnet's network or broadcast"),
    ],
)
def test_what_cannot_work_is_refused_unless_the_cluster_has_it_already(start, edits, expected):
    (refusal,) = refusals(None, plan(start | edits))
    assert expected in refusal
    assert refusals(plan(start), plan(start | edits, plan(start))) == [refusal]
    standing = recorded(start | edits)
    grown = plan(start | edits | {"pools.work.count": 3}, standing)
    assert refusals(standing, grown) == [] and refusal in warnings(grown)


def test_kube_proxy_goes_with_a_pool_that_bgp_announces():
    bgp = {"network.loadBalancers": "192.0.2.208/28", "addons.cilium.values.l2announcements.enabled": False}
    built = plan(KUBE_PROXY | bgp)
    assert built.has_kube_proxy and refusals(None, built) == []
    assert plan({"network.cni": "none"}).has_kube_proxy and not plan().has_kube_proxy


def test_a_stack_that_an_earlier_release_left_with_neither_proxy_can_go_back():
    standing = plan(KUBE_PROXY | {"addons.cilium.hubble": False}, recorded(KUBE_PROXY))
    assert refusals(standing, plan({}, standing)) == []
