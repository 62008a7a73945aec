import hashlib
from pathlib import Path

import pytest

from kubewright.components.addons import gateway, sources
from kubewright.components.addons.proxmox_csi import read_authority
from kubewright.model.addons import cilium, csi, metrics_server
from kubewright.model.addons.values import lookup
from kubewright.model.errors import ConfigError
from kubewright.model.merge import merge
from kubewright.model.plan import Chart
from tests.addons import charts, plans
from tests.addons.plans import node, plan
from tests.lab.certificates import Certificates


def values(user=None, **changes):
    built = plan(**merge(changes, {"addons": {"cilium": {"values": user or {}}}}))
    return cilium.values(built, built.addons.cilium)


def settings(**fields):
    return plan(addons={"cilium": fields}).addons.cilium


def test_users_values_win_and_keep_their_neighbours():
    merged = values({"operator": {"replicas": 3}, "securityContext": {"capabilities": {"ciliumAgent": ["KILL"]}}})
    assert merged["operator"] == {"replicas": 3, "rollOutPods": True}
    assert lookup(merged, "securityContext.capabilities.ciliumAgent") == ["KILL"]
    assert "NET_RAW" in lookup(values(), "securityContext.capabilities.ciliumAgent")


def test_talos_goes_through_kubeprism_and_kubeadm_through_the_endpoint():
    talos, kubeadm = values(), values(distribution="kubeadm", endpoint="https://[2001:db8::10]:8443")
    assert (talos["k8sServiceHost"], talos["k8sServicePort"]) == ("localhost", 7445)
    assert (kubeadm["k8sServiceHost"], kubeadm["k8sServicePort"]) == ("2001:db8::10", 8443)
    assert talos["cgroup"]["autoMount"] == {"enabled": False} and "cgroup" not in kubeadm


def test_forwarding_dns_to_the_host_turns_bpf_host_routing_off():
    patch = {"machine": {"features": {"hostDNS": {"forwardKubeDNSToHost": True}}}}
    talos = {"version": "1.12.6", "schematic": "", "schematic_id": "", "installer": "", "patches": [patch]}
    assert values(nodes=[node(1, talos=talos)])["bpf"] == {"hostLegacyRouting": True}
    assert "bpf" not in values()


@pytest.mark.parametrize(
    ("nodes", "replicas"),
    [
        ([node(1)], 1),
        (plans.LAB["nodes"], 2),
        ([node(1), node(2, taints=[{"key": "gpu", "effect": "NoSchedule"}])], 1),
        ([node(number) for number in range(1, 9)], 2),
    ],
)
def test_operator_replicas_fit_the_nodes_that_would_take_them(nodes, replicas):
    assert values(nodes=nodes)["operator"]["replicas"] == replicas


def test_every_pod_range_is_passed_whichever_family_comes_first():
    merged = values({"routingMode": "native"}, network={"pods": ["fd00:44::/112", "10.244.0.0/16"], "node_mask6": 120})
    assert merged["ipv4"] == merged["ipv6"] == {"enabled": True}
    assert (merged["ipv4NativeRoutingCIDR"], merged["ipv6NativeRoutingCIDR"]) == ("10.244.0.0/16", "fd00:44::/112")
    assert merged["ipam"]["operator"] == {
        "clusterPoolIPv4PodCIDRList": ["10.244.0.0/16"],
        "clusterPoolIPv4MaskSize": 24,
        "clusterPoolIPv6PodCIDRList": ["fd00:44::/112"],
        "clusterPoolIPv6MaskSize": 120,
    }
    assert values()["ipv6"] == {"enabled": False}


@pytest.mark.parametrize(
    ("fields", "secrets"),
    [
        ({}, ["hubble-server-tls", "hubble-relay-client-tls"]),
        ({"hubble": False}, []),
        ({"values": {"hubble": {"enabled": False}}}, []),
        ({"values": {"hubble": {"relay": {"enabled": False}}}}, ["hubble-server-tls"]),
        ({"values": {"hubble": {"tls": {"auto": {"method": "certmanager"}}}}}, []),
        ({"values": {"hubble": {"tls": {"server": {"existingSecret": "mine"}}}}}, ["hubble-relay-client-tls"]),
    ],
)
def test_hubble_gets_the_certificates_that_nobody_else_supplies(fields, secrets):
    assert [leaf.secret for leaf in cilium.hubble_leaves(settings(**fields)).values()] == secrets


def test_hubbles_server_name_follows_ciliums_cluster_name():
    leaves = cilium.hubble_leaves(settings(values={"cluster": {"name": "east"}}))
    assert leaves["hubble.tls.server"].names == ("*.east.hubble-grpc.cilium.io",)


def test_the_pool_takes_ranges_and_prefixes_and_bgp_users_get_no_policy():
    built = plan(network={"load_balancers": ["192.0.2.200-192.0.2.220", "2001:db8::/112"]})
    [pool] = cilium.load_balancer_objects(built, settings(values={"l2announcements": {"enabled": False}}))
    assert pool["spec"]["blocks"] == [{"start": "192.0.2.200", "stop": "192.0.2.220"}, {"cidr": "2001:db8::/112"}]
    assert cilium.load_balancer_objects(plan(), settings()) == []


def test_gateway_api_can_be_turned_on_in_the_values_too():
    assert values({"gatewayAPI": {"enabled": True}})["gatewayAPI"]["gatewayClass"] == {"create": "true"}
    assert gateway.chart(settings()) is None
    assert gateway.chart(settings(gateway_api=True, gateway_crds="none")) is None


@pytest.mark.parametrize(("version", "release"), [("1.18.12", "v1.3.0"), ("1.19.6", "v1.4.1"), (None, "v1.6.1")])
def test_gateway_definitions_follow_ciliums_version(version, release):
    assert {url.split("/")[5] for url in gateway.pinned(settings(version=version))} == {release}


def test_pinned_checksums_are_those_of_the_real_definitions():
    folder = charts.need("gateway-api")
    for url, checksum in gateway.pinned(settings()).items():
        assert hashlib.sha256((folder / Path(url).name).read_bytes()).hexdigest() == checksum


@pytest.mark.parametrize(
    ("text", "problem"), [(None, "No such file"), ("a: [", "is not YAML"), ("<html>Not found</html>", "holds no CRD")]
)
def test_unusable_gateway_definitions_are_named(tmp_path, monkeypatch, text, problem):
    monkeypatch.chdir(tmp_path)
    if text:
        Path("crds.yaml").write_text(text)
    with pytest.raises(ConfigError, match=rf"addons\.cilium\.gatewayCrds: .*{problem}"):
        gateway.chart(settings(gateway_api=True, gateway_crds="crds.yaml"))
    assert not Path(".kubewright").exists()


def test_the_driver_verifies_proxmox_with_the_authority_and_never_sees_a_key_beside_it(tmp_path):
    certificates = Certificates.create(tmp_path)
    (tmp_path / "both.pem").write_text(certificates.admin_key.read_text() + certificates.ca.read_text())
    users = {"extraVolumes": [{"name": "mine"}]}
    built = plan(proxmox={"ca_file": str(tmp_path / "both.pem")}, addons={"csi": plans.CSI | {"values": users}})
    authority = read_authority(built.proxmox)
    assert authority == certificates.ca.read_text()
    merged = csi.values(built.proxmox, built.addons.csi, plans.TOKEN, authority)
    assert [volume["name"] for volume in merged["extraVolumes"]] == ["mine", "proxmox-ca"]
    assert merged["config"]["clusters"][0]["insecure"] is False
    assert merged["config"]["clusters"][0]["url"] == "https://pve1.example.org:8006/api2/json"


@pytest.mark.parametrize(("file", "problem"), [("missing.pem", "cannot be read"), (__file__, "holds no PEM")])
def test_an_unusable_authority_is_named(file, problem):
    with pytest.raises(ConfigError, match=rf"proxmox\.caFile: .* {problem}"):
        read_authority(plan(proxmox={"ca_file": file}).proxmox)


def test_only_the_default_storage_class_is_marked():
    classes = csi.storage_classes(plan(addons={"csi": plans.CSI}).addons.csi)
    assert [list(item["metadata"]["annotations"].values()) for item in classes] == [["true"], ["false"]]
    assert classes[1]["parameters"] == {"storage": "ceph", "csi.storage.k8s.io/fstype": "xfs"}


def test_metrics_server_leaves_its_certificate_to_a_user_who_names_a_source():
    chart = Chart(chart="metrics-server", namespace="kube-system", values={"tls": {"type": "cert-manager"}})
    assert metrics_server.leaf(chart) is None
    assert "apiService" not in metrics_server.values(chart, None)


@pytest.mark.parametrize(
    ("repo", "chart", "source"),
    [
        ("https://a.example.org", "app", ("app", "https://a.example.org")),
        (None, "oci://a.example.org/x/app", ("oci://a.example.org/x/app", None)),
        ("oci://b.example.org/y/", "app", ("oci://b.example.org/y/app", None)),
        ("oci://b.example.org/y", "oci://a.example.org/x/app", ("oci://b.example.org/y/app", None)),
        ("https://b.example.org", "oci://a.example.org/x/app", ("app", "https://b.example.org")),
    ],
)
def test_any_chart_can_come_from_either_kind_of_mirror(repo, chart, source):
    located = sources.locate("app", Chart(repo=repo, chart=chart, version="1.0.0", namespace="app"))
    assert located == sources.Source(*source, version="1.0.0")


def test_a_missing_local_chart_names_its_key():
    with pytest.raises(ConfigError, match=r"addons\.csi\.chart: \./nowhere is no archive"):
        sources.locate("proxmox-csi", Chart(chart="./nowhere", namespace="csi"))
