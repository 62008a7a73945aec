"""What is rendered for a node, judged by kubeadm itself where it can."""

import ipaddress
import subprocess

import pytest
import yaml

from kubewright.model.plan import Image, Taint
from kubewright.operations.distributions.kubeadm import (
    bridge,
    documents,
    foresight,
    kubelet,
    membership,
    restoring,
    vip,
)
from kubewright.operations.distributions.kubeadm.host import Host
from kubewright.operations.distributions.kubeadm.machine_config import source
from kubewright.tools import node_image
from tests.kubeadm import jobs

PLANS = {
    "containers": {},
    "cilium on VMs": {"vms": True, "network": {"cni": "cilium"}},
    "dual stack": {"network": jobs.DUAL_STACK},
    "IPv6 first": {"network": jobs.IPV6_FIRST},
    "a name and no VIP": {"network": {"vip": None}, "cluster": {"endpoint": "https://k8s.example.org:8443"}},
}


def kubeadm(*arguments):
    command = [node_image.binary("kubeadm", jobs.VERSION), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def of_kind(text, kind):
    return next((document for document in yaml.safe_load_all(text) if document["kind"] == kind), None)


def host(**answers):
    blank = dict.fromkeys(
        ("missing", "binaries", "containerd", "runtime", "images", "etcd", "resolver", "resolved"), ""
    )
    return Host.parse(blank | answers)


@pytest.mark.parametrize("name", PLANS)
def test_kubeadm_accepts_every_document(name, tmp_path):
    plan = jobs.plan(**PLANS[name])
    first, worker = plan.nodes[0], plan.nodes[-1]
    discovery = tmp_path / "discovery.conf"
    discovery.write_text(documents.discovery(plan, jobs.identity(), "abcdef.0123456789abcdef"))
    texts = [
        documents.init(source(plan, first), "3.5.16-0", restoring=True),
        documents.certificates(source(plan, first)),
        documents.join(source(plan, first)),
        documents.join(source(plan, worker)),
        documents.upgrade(source(plan, first)),
    ]
    for text in texts:
        (tmp_path / "config.yaml").write_text(text.replace(documents.layout.DISCOVERY, str(discovery)))
        assert "unknown field" not in kubeadm("config", "validate", "--config", tmp_path / "config.yaml").stderr


def test_the_clusters_own_configuration_names_no_node():
    plan = jobs.plan(network=jobs.DUAL_STACK)
    first = plan.nodes[0]
    kept = yaml.safe_dump(of_kind(documents.init(source(plan, first), ""), "ClusterConfiguration"))
    assert "192.0.2.10:6443" in kept
    assert not [text for text in (first.name, first.address, first.address6) if text in kept]


def test_nodes_use_the_vip_and_the_certificate_also_covers_the_name():
    plan = jobs.plan(cluster={"endpoint": "https://k8s.example.org:6443"}, network=jobs.IPV6_FIRST)
    assert documents.api_endpoint(plan) == "192.0.2.10:6443"
    assert documents.api_names(plan, plan.nodes[0]) == ["2001:db8::11", "192.0.2.11", "192.0.2.10", "k8s.example.org"]


def test_cilium_replaces_kube_proxy():
    plan = jobs.plan(network={"cni": "cilium"})
    text = documents.init(source(plan, plan.nodes[0]), "")
    assert of_kind(text, "ClusterConfiguration")["proxy"] == {"disabled": True}
    assert of_kind(text, "KubeProxyConfiguration") is None


def test_a_worker_is_sent_no_key():
    plan, identity = jobs.plan(), jobs.identity()
    secrets = [identity.kubernetes.key, identity.etcd.key, identity.service_account_key, "secretbox"]
    worker, control = (
        membership.join_cluster(plan, node, source(plan, node), identity, "t")
        for node in (plan.nodes[-1], plan.nodes[1])
    )
    assert [secret in control for secret in secrets] == [True] * 4
    assert [secret in worker for secret in secrets] == [False] * 4


def test_the_kubelet_registers_with_what_it_may():
    plan = jobs.plan()
    allowed = {"tier": "a", "example.org/b": "", "topology.kubernetes.io/zone": "pve1", "node.kubernetes.io/c": "d"}
    forbidden = {"node-role.kubernetes.io/worker": "", "x.k8s.io/y": "z"}
    taint = Taint(key="gpu", value="yes", effect="NoSchedule")
    changes = {"labels": allowed | forbidden, "taints": (taint,), "provider_id": "proxmox://lab/101"}
    node = plan.nodes[-1].model_copy(update=changes)
    assert kubelet.own_labels(node) == allowed
    config = yaml.safe_load(kubelet.drop_in(source(plan, node), host()))
    assert config["registerWithTaints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert config["providerID"] == "proxmox://lab/101"


@pytest.mark.parametrize(
    ("resolver", "resolved", "chosen"),
    [
        ("nameserver 192.0.2.1", "", "/etc/resolv.conf"),
        ("nameserver 127.0.0.53", "nameserver 192.0.2.1", "/run/systemd/resolve/resolv.conf"),
        ("nameserver 127.0.0.11", "", "/var/lib/kubewright/kubelet/resolv.conf"),
    ],
)
def test_pods_never_get_a_loopback_resolver(resolver, resolved, chosen):
    plan = jobs.plan()
    config = kubelet.drop_in(source(plan, plan.nodes[0]), host(resolver=resolver, resolved=resolved))
    assert yaml.safe_load(config)["resolvConf"] == chosen


def test_a_container_changes_nothing_host_wide():
    on_vms, in_containers = (kubelet.kernel(jobs.plan(vms=vms)) for vms in (True, False))
    for host_wide in ("swapoff", "modprobe", "/proc/sys/fs"):
        assert host_wide in on_vms
        assert host_wide not in in_containers


def test_no_two_vips_on_one_lan_share_a_vrrp_channel():
    channels = [vip.channel(str(address)) for address in ipaddress.ip_network("10.0.0.0/18")]
    assert len(set(channels)) == len(channels)
    assert {router for _, router in channels} == set(range(1, 256))
    assert all(ipaddress.ip_address(group) in ipaddress.ip_network("224.0.0.128/25") for group, _ in channels)


def test_routes_lead_to_every_other_node_in_both_families():
    plan = jobs.plan(network=jobs.IPV6_FIRST)
    leaving = {"addresses": [{"type": "InternalIP", "address": "192.0.2.22"}, {"type": "Hostname", "address": "x"}]}
    nodes = {
        "test-control-1": {"spec": {"podCIDRs": ["fd00:1::/64", "10.244.0.0/24"]}},
        "test-work-1": {"spec": {"podCIDRs": ["fd00:1:0:1::/64", "10.244.1.0/24"]}},
        "test-work-2": {"spec": {"podCIDRs": ["10.244.2.0/24"]}, "status": leaving},
    }
    script = bridge.routes(plan, "test-control-1", bridge.sites(plan, nodes))
    assert [line.split()[3:6:2] for line in script.splitlines() if "replace" in line] == [
        ["fd00:1:0:1::/64", "2001:db8::21"],
        ["10.244.1.0/24", "192.0.2.21"],
        ["10.244.2.0/24", "192.0.2.22"],
    ]


@pytest.mark.parametrize(
    ("tag", "restores", "program"),
    [
        ("3.5.21-0", "3.5.21-0", "etcdctl"),
        ("3.6.4-0", "3.6.5-0", "etcdutl"),
        ("3.6.5-0", "3.6.5-0", "etcdutl"),
        ("3.6.10-0", "3.6.10-0", "etcdutl"),
    ],
)
def test_a_snapshot_is_restored_by_a_program_that_the_stock_image_has(tag, restores, program):
    assert restoring.tool(f"registry.k8s.io/etcd:{tag}") == (f"registry.k8s.io/etcd:{restores}", program)


def test_a_new_build_at_the_same_path_is_another_image(tmp_path):
    image = Image(name="own.qcow2", path=str(file := tmp_path / "own.qcow2"))
    file.write_text("first")
    first = foresight.origin(image)
    assert foresight.origin(image) == first
    file.write_text("the second")
    assert foresight.origin(image) != first
