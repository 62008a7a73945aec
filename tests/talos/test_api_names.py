"""New names and a new endpoint for two running control planes of the double, with real API servers, and Flannel."""

import time

import pytest

from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.talos.certificate import lacking
from kubewright.operations.reporting.findings import Pending
from tests.lab import wait_for
from tests.talos.double.client import Client
from tests.talos.jobs import identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
FIRST, SECOND, ADDRESS = "lab-control-1", "lab-control-2", "192.0.2.11"
NAMES = {"cluster.apiNames": ["k8s.example.org", "2001:db8::7"]}
MOVED = NAMES | {"cluster.endpoint": "k8s.example.org"}


@pytest.fixture(scope="module")
def rack(live, tmp_path_factory):
    edits = {"network.cni": "flannel", "pools.work": None, "pools.control.count": 3, "cluster.talos.version": "1.12.11"}
    with Rack(tmp_path_factory.mktemp("rack"), edits) as rack:
        talos, first = rack.plan(FIRST)
        for name in (FIRST, SECOND):
            rack.power_on(name)
        talos.bootstrap(first, None)
        rack.await_health(FIRST)
        talos.join(talos.plan.node(SECOND), first)
        rack.await_health(SECOND)
        yield rack


@pytest.fixture(scope="module")
def kube():
    return Kube(identity().kubernetes, [ADDRESS], patience=60)


def test_talos_makes_flannel_and_kube_proxy(rack, kube):
    found = kube.items("/apis/apps/v1/namespaces/kube-system/daemonsets")
    assert {each["metadata"]["name"] for each in found} == {"kube-flannel", "kube-proxy"}


def test_a_name_is_served_with_no_drain_and_the_vip_is_handed_over_meanwhile(rack):
    talos, node = rack.plan(FIRST, NAMES)
    names, authority, start = talos.plan.api_names, identity().kubernetes, time.monotonic()
    assert lacking(authority, ADDRESS, names) == list(names)
    assert talos.pending(node) == Pending(live=("machine config (cluster.apiServer)",))
    talos.update(node)
    assert lacking(authority, ADDRESS, names) == [] and lacking(authority, "192.0.2.12", names) == list(names)
    events = [
        each["what"] for each in rack.journal.of("apply", "down", "serving", since=start) if each["node"] == FIRST
    ]
    assert events == ["apply", "apply", "down", "serving", "apply"]
    assert talos.pending(node) == Pending()


def test_a_token_outlives_the_endpoints_move_and_a_missing_name_is_an_ailment(rack, kube):
    account = "/api/v1/namespaces/default/serviceaccounts"
    kube.post(account, {"metadata": {"name": "app"}})
    token = kube.post(f"{account}/app/token", {"spec": {}})["status"]["token"]
    talos, node = rack.plan(FIRST, MOVED, previous=rack.plan(FIRST, NAMES)[0].plan)
    assert talos.pending(node).disruptive
    talos.upgrade(node)
    guest = rack.guests[FIRST]
    assert guest.config.cluster["controlPlane"]["endpoint"] == "https://k8s.example.org:6443"
    assert Client(f"https://{ADDRESS}:6443", guest.config.cluster["ca"], token=token)("GET", "/api")["versions"]

    guest.disk.fault("names").touch()
    talos, node = rack.plan(
        FIRST, MOVED | {"cluster.apiNames": ["k8s.example.org", "b.example.org"]}, previous=talos.plan
    )
    talos._api(node).apply(talos.show(node, secrets=True), "no-reboot")
    wait_for(lambda: talos.ailment(node) == "kube-apiserver's certificate lacks b.example.org", "the ailment")
