"""The site's keys, the API's names and Flannel in the machine config, through the real talosctl."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubewright.model.changes import changes, refusals
from kubewright.model.placeholders import PLACEHOLDER
from kubewright.model.talos_patches import edits
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.distributions.talos import Talos
from kubewright.operations.distributions.talos.bundle import encode
from kubewright.operations.distributions.talos.certificate import lacking
from kubewright.operations.distributions.talos.machine_config import MachineConfig, render
from kubewright.operations.distributions.talos.reboots import needs_reboot
from tests.model.samples import plan
from tests.talos.double import pki
from tests.talos.jobs import firewall, identity, job

ALL, CONTROL, WORKER = "cluster.talos.patches", "lab-control-1", "lab-work-1"
NTP = {"cluster.ntp": ["192.0.2.1"]}
PROXY = {"cluster.proxy": {"url": "http://me:hunter2@192.0.2.3:3128", "exclude": [".example.org"]}}
CAS = {"cluster.trustedCAs": [identity().etcd.certificate, identity().front_proxy.certificate]}
LOGINS = {"cluster.registryCredentials": {"docker.io": {"username": "me", "password": "hunter2"}}}
NAMES = {"cluster.apiNames": ["k8s.example.org", "198.51.100.7"]}
FLANNEL = {"network.cni": "flannel"}


def document(kind, **fields):
    return {"apiVersion": "v1alpha1", "kind": kind, **fields}


def config_of(name, given, previous=None):
    made = job(given, previous=previous)
    config = render(made, made.plan.node(name))
    config.validate()
    return config


@pytest.mark.parametrize("name", [CONTROL, WORKER])
def test_every_key_reaches_the_config(name):
    config = config_of(name, NTP | PROXY | CAS | LOGINS | NAMES | FLANNEL)
    assert config.at("TimeSyncConfig.ntp.servers") == ["192.0.2.1"]
    assert config.at("machine.env.http_proxy") == config.at("machine.env.https_proxy") == PROXY["cluster.proxy"]["url"]
    assert {"192.0.2.0/24", "10.96.0.0/16", ".example.org"} <= set(config.at("machine.env.no_proxy").split(","))
    roots = config.sections["TrustedRootsConfig kubewright"]["certificates"]
    assert all(each in roots for each in CAS["cluster.trustedCAs"])
    assert config.sections["RegistryAuthConfig registry-1.docker.io"]["password"] == "hunter2"
    assert config.at("cluster.network.cni.name") == "flannel"
    if name == CONTROL:
        assert set(config.at("cluster.apiServer.certSANs")) == {"192.0.2.10", *NAMES["cluster.apiNames"]}
        assert config.at("cluster.proxy.disabled") == "false"


def test_passwords_are_shown_only_on_request():
    talos = Talos(job(PROXY | LOGINS))
    shown = talos.show(talos.plan.node(WORKER), secrets=False)
    assert "hunter2" not in shown
    assert MachineConfig(shown).sections["RegistryAuthConfig registry-1.docker.io"]["password"] == PLACEHOLDER
    assert talos.show(talos.plan.node(WORKER), secrets=True).count("hunter2") == 3


@pytest.mark.slow
@pytest.mark.parametrize(("given", "reboots"), [(NTP, False), (PROXY, True), (CAS, True), (LOGINS, True)])
def test_the_preview_and_the_node_agree_on_a_reboot_both_ways(given, reboots):
    plans, configs = (plan(), plan(given)), (config_of(WORKER, {}), config_of(WORKER, given))
    for step in (1, -1):
        assert needs_reboot(*configs[::step], is_control_plane=False) is reboots
        assert {change.action for change in changes(*plans[::step])} == {"restart" if reboots else "update"}


def test_a_move_from_a_patch_to_the_keys_reboots_nothing():
    login = {"config": {"registry-1.docker.io": {"auth": {"username": "me", "password": "hunter2"}}}}
    roots = [
        document("TrustedRootsConfig", name=f"ca{number}", certificates=each)
        for number, each in enumerate(CAS["cluster.trustedCAs"])
    ]
    patched = config_of(WORKER, {ALL: [{"machine": {"registries": login}}, *roots]})
    assert not needs_reboot(patched, config_of(WORKER, CAS | LOGINS), is_control_plane=False)


@pytest.mark.parametrize(
    ("given", "patch"),
    [
        (NTP, document("TimeSyncConfig", ntp={"servers": ["a.example.org"]})),
        (NTP, {"machine": {"time": {"servers": ["a.example.org"], "disabled": True}}}),
        (PROXY, {"machine": {"env": {"http_proxy": "hunter2", "HTTPS_PROXY": "hunter2", "no_proxy": "a"}}}),
        (CAS, document("TrustedRootsConfig", name="kubewright", certificates="a")),
        (LOGINS, document("RegistryAuthConfig", name="docker.io", password="hunter2")),
        (LOGINS, {"machine": {"registries": {"config": {"registry-1.docker.io": {"auth": {"auth": "hunter2"}}}}}}),
        (FLANNEL, {"cluster": {"network": {"cni": {"name": "none"}}}}),
    ],
)
def test_a_patch_works_alone_and_gets_one_message_beside_the_key(given, patch):
    assert refusals(None, plan({ALL: [patch], "network.cni": "none"})) == []
    [found] = refusals(None, plan({ALL: [patch]} | given))
    assert found.startswith(f"{ALL}[0]: ") and next(iter(given)) in found and "hunter2" not in found


def test_a_patch_may_add_to_the_keys():
    patches = [
        document("TimeSyncConfig", bootTimeout="2m"),
        document("TrustedRootsConfig", name="other", certificates=identity().kubernetes.certificate),
        document("RegistryAuthConfig", name="quay.io", username="a", password="b"),
        {"machine": {"env": {"A": "b"}}, "cluster": {"apiServer": {"certSANs": ["b.example.org"]}}},
    ]
    given = {ALL: patches} | NTP | PROXY | CAS | LOGINS | NAMES
    assert refusals(None, plan(given)) == []
    assert config_of(CONTROL, given).at("TimeSyncConfig.ntp.servers") == ["192.0.2.1"]


def test_flannel_needs_kube_proxy_and_its_port():
    [found] = refusals(None, plan(FLANNEL | {ALL: [{"cluster": {"proxy": {"disabled": True}}}]}))
    assert "Flannel needs kube-proxy" in found
    [found] = refusals(None, plan(FLANNEL | {ALL: firewall()}))
    assert "UDP port 4789" in found
    vxlan = firewall()[1] | {"name": "vxlan", "portSelector": {"ports": [4789], "protocol": "udp"}}
    assert refusals(None, plan(FLANNEL | {ALL: [*firewall(), vxlan]})) == []


def test_flannel_by_a_patch_gives_way_to_the_key_with_no_warning():
    old = plan({"network.cni": "none", ALL: [{"cluster": {"network": {"cni": {"name": "flannel"}}}}]})
    assert list(edits.warnings(old, plan(FLANNEL, old))) == []


def test_the_issuer_stays_the_first_endpoint_through_every_move():
    running, flags = job(NAMES).plan, []
    for endpoint in ("k8s.example.org", "198.51.100.7", None):
        given = NAMES | {"cluster.endpoint": endpoint}
        flags.append(config_of(CONTROL, given, running).at("cluster.apiServer.extraArgs"))
        running = job(given, previous=running).plan
    pinned = dict.fromkeys(("service-account-issuer", "api-audiences"), "https://192.0.2.10:6443")
    assert flags == [pinned, pinned, None]


def test_a_served_certificate_is_read_for_names_and_addresses(lab, tmp_path):
    authority = identity().kubernetes
    signer = {"crt": encode(authority.certificate), "key": encode(authority.key)}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pki.issue(tmp_path, "api", signer, ["127.0.0.9", "2001:db8::7", "k8s.example.org"])[1:])
    names = ["2001:db8::7", "K8s.example.org", "b.example.org"]
    with socket.create_server(("127.0.0.9", 6443)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(30)
        served = pool.submit(lambda: context.wrap_socket(server.accept()[0], server_side=True).close())
        assert lacking(authority, "127.0.0.9", names) == ["b.example.org"]
        served.exception()  # the client may be gone before the session tickets are sent
    with pytest.raises(Unavailable):
        lacking(authority, "127.0.0.9", names)
