"""The steps' client, against a real API server."""

import pytest

from kubewright.operations.clients.certificates import throwaway_authority
from kubewright.operations.clients.https import Refused, Unavailable
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.kubeadm import cluster
from tests.lab import wait_for
from tests.lab.certificates import Certificates
from tests.lab.control_plane import start_api_server, start_etcd

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture(scope="module")
def kube(lab, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("api"), throwaway_authority()
    certificates = Certificates.create(folder / "pki", ca=authority.certificate, ca_key=authority.key)
    with start_etcd(folder, port=12379, peer_port=12380) as etcd:
        server = start_api_server(folder, certificates, [etcd.url], port=16443)
        yield Kube(authority, [server.url], patience=0)
        server.kill()


def test_a_cache_that_is_still_filling_is_a_reason_to_wait(kube):
    """After etcd has been away, that lasts a moment. With a dead conversion webhook, it lasts."""
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v2")]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:9"}}
    spec = {"group": "example.org", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"}}
    spec |= {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}
    kube.post(DEFINITIONS, {"metadata": {"name": "things.example.org"}, "spec": spec})
    wait_for(lambda: kube.find("/apis/example.org/v1/things?limit=1"), "the definition")
    thing = {"apiVersion": "example.org/v1", "kind": "Thing", "metadata": {"name": "one"}}
    kube.post("/apis/example.org/v1/things", thing)

    def reason():
        with pytest.raises(Unavailable) as caught:
            kube.items("/apis/example.org/v2/things")
        return str(caught.value)

    wait_for(lambda: "429: storage is (re)initializing" in reason(), "the cache to start anew")


def test_an_eviction_that_a_budget_forbids_is_refused(kube):
    pods, metadata = "/api/v1/namespaces/default/pods", {"name": "one", "labels": {"app": "a"}}
    kube.post(pods, {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": "pause"}]}})
    kube.patch(f"{pods}/one/status", {"status": {"phase": "Running"}})
    budget = {"metadata": {"name": "all"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}}}
    kube.post("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    with pytest.raises(Refused, match=r"429: .*disruption budget"):
        kube.post(f"{pods}/one/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})


def test_a_departing_control_plane_holds_up_kubeadms_add_ons_and_the_pod_that_it_leaves_does_not(kube):
    for name, version in (("stays", "v1.34.3"), ("goes", "v1.33.4")):
        metadata = {"name": name, "labels": {"node-role.kubernetes.io/control-plane": ""}}
        kube.post("/api/v1/nodes", {"metadata": metadata, "status": {"nodeInfo": {"kubeletVersion": version}}})
        spec = {"nodeName": name, "containers": [{"name": "main", "image": f"example.org:5000/api:{version}"}]}
        metadata = {"name": f"kube-apiserver-{name}", "labels": {"component": "kube-apiserver"}}
        kube.post(f"{cluster.SYSTEM}/pods", {"metadata": metadata, "spec": spec})

    def pods():
        return [pod["spec"]["nodeName"] for pod in kube.items(f"{cluster.SYSTEM}/pods")]

    assert (cluster.clear_for_addons(kube, "1.34.3", {"stays"}), pods()) == (False, ["goes", "stays"])
    kube.delete("/api/v1/nodes/goes")
    assert (cluster.clear_for_addons(kube, "1.34.3", {"stays"}), pods()) == (True, ["stays"])
