"""What cannot work is refused in a new cluster or an edit, and is a warning where a cluster runs with it."""

import pytest

from kubewright.model.changes import refusals
from kubewright.model.config.values import Sealed
from kubewright.model.load import warnings
from kubewright.model.plan import Plan
from kubewright.model.words import UNKNOWN
from tests.model.samples import ADDONS, KUBE_PROXY, KUBEADM, LIBVIRT, NONE, plan

BALANCERS = {"network.loadBalancers": ["192.0.2.200-192.0.2.220"]}
DUAL = {"network.subnet6": "2001:db8:1::/64"}
REPO = {"repo": "https://charts.example.org", "version": "1.0.0"}
POOL = "ipam.operator.clusterPoolIPv4PodCIDRList"
MASK = "ipam.operator.clusterPoolIPv4MaskSize"
DEFAULT_CLASS = {"name": "more", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
FORWARDING = {"cluster.talos.patches": [{"machine": {"features": {"hostDNS": {"forwardKubeDNSToHost": True}}}}]}


def cards(*addresses, bridge=None):
    return {
        "pools.work.nics": [{"bridge": bridge or f"vmbr{n}", "firstAddress": it} for n, it in enumerate(addresses, 1)]
    }


def values(addon, given, around=None):
    return ADDONS | (around or {}) | {f"addons.{addon}.values.{path}": value for path, value in given.items()}


def wrong(addon, given, around=None):
    """The first value is the one to blame."""
    return values(addon, given, around), f"addons.{addon}.values.{next(iter(given))}: "


REFUSED = [
    ({"proxmox.vm.cpuType": "kvm64"}, "proxmox.vm.cpuType: kvm64 cannot run Talos, which needs an x86-64-v2 CPU"),
    (KUBEADM | {"proxmox.vm.cpuType": "kvm32"}, "proxmox.vm.cpuType: kvm32 cannot run kubeadm"),
    ({"pools.control.memory": "1Gi"}, "pools.control.memory: 1024Mi is too little for a Talos control-plane"),
    ({"pools.work.memory": "512Mi"}, "pools.work.memory: 512Mi is too little for a Talos worker"),
    ({"profiles.small.disk": "6Gi"}, "profiles.small.disk: 6Gi is too little for a Talos node; give at least 10Gi"),
    ({"proxmox.endpoint": "https://192.0.2.12:8006"}, "proxmox.endpoint: 192.0.2.12 collides with the address of lab-"),
    ({"proxmox.endpoint": "https://10.244.0.5:8006"}, "proxmox.endpoint: 10.244.0.5 collides with network.pods"),
    (DUAL | {"proxmox.endpoint": "https://[2001:db8:1::b]:8006"}, "proxmox.endpoint: 2001:db8:1::b collides"),
    (LIBVIRT | {"libvirt.hosts": {"a": "qemu+ssh://me@192.0.2.10/system"}}, "libvirt.hosts.a: 192.0.2.10 collides"),
    ({"network.dns": ["192.0.2.21"]}, "network.dns: 192.0.2.21 collides with the address of lab-work-1"),
    ({"network.dns": ["10.96.0.10"]}, "network.dns: 10.96.0.10 collides with network.services"),
    (BALANCERS | {"network.dns": ["192.0.2.1", "192.0.2.205"]}, "network.dns: 192.0.2.205 collides with network.load"),
    ({"cluster.registryMirrors": {"docker.io": "http://192.0.2.22:5000"}}, "cluster.registryMirrors.docker.io: "),
    ({"cluster.endpoint": "https://192.0.2.21:6443"}, "cluster.endpoint: 192.0.2.21 collides"),
    (BALANCERS | {"cluster.endpoint": "https://192.0.2.200:6443"}, "cluster.endpoint: 192.0.2.200 collides"),
    ({"cluster.talos.factory": "https://192.0.2.11"}, "cluster.talos.factory: 192.0.2.11 collides"),
    (KUBEADM | {"cluster.image": {"url": "https://192.0.2.11/a.qcow2"}}, "cluster.image.url: 192.0.2.11 collides"),
    ({"addons.charts.app": REPO | {"repo": "oci://192.0.2.10/charts"}}, "addons.charts.app.chart: 192.0.2.10 collides"),
    (cards("198.51.100.5/24") | {"network.dns": ["198.51.100.6"]}, "network.dns: 198.51.100.6 collides"),
    (cards("10.240.0.5/12"), "pools.work.nics[0].firstAddress: its network 10.240.0.0/12 overlaps network.pods"),
    (cards("192.0.3.5/23"), "pools.work.nics[0].firstAddress: its network 192.0.2.0/23 overlaps network.subnet"),
    (cards("198.51.100.5/24", "198.51.100.50/24"), "pools.work.nics[1].firstAddress: its network 198.51.100.0/24"),
    wrong("cilium", {"ipv6.enabled": True}),
    wrong("cilium", {"ipv6.enabled": False}, DUAL),
    wrong("cilium", {"ipv4.enabled": None}),
    wrong("cilium", {"ipam.mode": "eni"}),
    wrong("cilium", {"gke.enabled": True}),
    wrong("cilium", {POOL: ["10.42.0.0/16"]}),
    wrong("cilium", {POOL: "10.0.0.0/8", "ipam.mode": "cluster-pool"}),
    wrong("cilium", {MASK: 26}),
    wrong("cilium", {MASK: 17, "ipam.mode": "cluster-pool"}),
    wrong("cilium", {"ipv4NativeRoutingCIDR": "10.42.0.0/16", "routingMode": "native"}),
    wrong("cilium", {"autoDirectNodeRoutes": True}),
    wrong("cilium", {"MTU": 9000}, {"network.mtu": 1500}),
    wrong("cilium", {"k8sServiceHost": "localhost", "k8sServicePort": 7445}, KUBEADM),
    wrong("cilium", {"k8sServiceHost": "10.96.0.1"}),
    wrong("cilium", {"k8sServiceHost": ""}),
    wrong("cilium", {"k8sServiceHost": "auto"}),
    wrong("cilium", {"k8sServicePort": 6443}),
    (values("cilium", {"k8sServiceHost": "192.0.2.10"}), "addons.cilium.values.k8sServicePort: "),
    wrong("cilium", {"k8sServiceHostRef": {"name": "api", "key": "host"}}),
    wrong("cilium", {"securityContext.capabilities.ciliumAgent": ["NET_ADMIN", "SYS_MODULE"]}),
    wrong("cilium", {"cgroup.hostRoot": "/run/cilium/cgroupv2"}),
    wrong("cilium", {"bpf.hostLegacyRouting": False, "bpf.masquerade": True}, FORWARDING),
    wrong("cilium", {"kubeProxyReplacement": "strict"}),
    wrong("cilium", {"l2announcements.enabled": True}, KUBE_PROXY),
    wrong("cilium", {"enableLBIPAM": False}, BALANCERS),
    wrong("cilium", {"l7Proxy": False}, {"addons.cilium.gatewayApi": True}),
    wrong("cilium", {"operator.enabled": False}),
    wrong("cilium", {"operator.replicas": 6}),
    wrong("cilium", {"namespaceOverride": "cilium"}),
    wrong("cilium", {"hubble.tls.auto.method": "cronjob"}),
    wrong("cilium", {"hubble.ui.enabled": True}, {"addons.cilium.hubble": False}),
    wrong("cilium", {"hubble.tls.server": {"existingSecret": "mine"}}),
    wrong("cilium", {"tls.ca.cert": "czNjcmV0"}),
    wrong("cilium", {"extraConfig.enable-ipv6": "true"}),
    wrong("csi", {"config.clusters": [{"url": "https://a.example.org", "token_id": "s3cret", "region": "other"}]}),
    wrong("csi", {"config.clusters": [{"region": "lab"}]}),
    wrong("csi", {"config.features.controllerVmID": 501}, {"pools.work.firstVmId": 500}),
    wrong("csi", {"existingConfigSecret": "mine", "config.features.provider": "default"}),
    wrong("csi", {"createNamespace": True}),
    wrong("csi", {"node.kubeletDir": "/var/lib/k0s/kubelet"}),
    wrong("csi", {"storageClass": [{"name": "fast", "storage": "tank"}]}),
    wrong("csi", {"storageClass": [DEFAULT_CLASS]}, {"addons.csi.storageClasses.fast.default": True}),
    wrong("metricsServer", {"tls.type": "certmanager"}),
    wrong("metricsServer", {"apiService.insecureSkipTLSVerify": True}),
    wrong("metricsServer", {"apiService.insecureSkipTLSVerify": False, "tls.type": "metrics-server"}),
    wrong("metricsServer", {"apiService.caBundle": "s3cret"}),
    wrong("metricsServer", {"tls.existingSecret.name": "mine"}),
    wrong("metricsServer", {"defaultArgs": ["--cert-dir=/tmp"]}),
    wrong("volcano", {"basic.admission_secret_name": ""}),
    wrong("volcano", {"custom.admission_podLabels.certificate": "mine"}),
    ({"addons.charts.net": REPO | {"chart": "cilium"}}, "addons.charts.net: cilium clashes"),
    ({"addons.charts.flannel": REPO}, "addons.charts.flannel: flannel clashes"),
    (ADDONS | {"addons.charts.top": {"chart": "./metrics-server-3.13.1.tgz"}}, "addons.charts.top: metrics-server "),
    (
        ADDONS
        | {"addons.charts.a": REPO | {"namespace": "csi-proxmox", "values": {"fullnameOverride": "proxmox-csi"}}},
        "addons.charts.a.values.fullnameOverride: ",
    ),
]
ALLOWED = [
    KUBEADM | {"proxmox.vm.cpuType": "kvm64"},
    {"pools.control.memory": "2000Mi", "pools.control.cpu": 1},
    {"cluster.endpoint": "https://192.0.2.11:6443", "proxmox.endpoint": "https://192.0.2.1:8006"},
    NONE | {"network.dns": ["10.96.0.10"]},
    {"network.loadBalancers": ["192.0.2.53"], "network.dns": ["192.0.2.53", "192.0.2.1"]},
    cards("198.51.100.5/24", "198.51.100.50/24", bridge="vmbr1"),
    values("cilium", {"routingMode": "native", "ipv4NativeRoutingCIDR": "10.0.0.0/8", "autoDirectNodeRoutes": True}),
    values("cilium", {"ipam.mode": "cluster-pool", POOL: ["10.244.0.0/17"], MASK: 26}, DUAL),
    values("cilium", {"k8sServiceHost": "192.0.2.10", "k8sServicePort": "6443"}),
    values("cilium", {"k8sServiceHost": "localhost", "k8sServicePort": 7445, "extraConfig.ipam": "kubernetes"}),
    values("cilium", {"k8sServiceHost": "auto", "cgroup.autoMount.enabled": True}, KUBEADM),
    values("cilium", {"k8sServiceHost": Sealed("[secret 0]"), "ipam": UNKNOWN}),
    values("cilium", {"hubble.tls.auto.method": "cronJob", "tls.ca.cert": "czNjcmV0"}),
    values("csi", {"existingConfigSecret": "mine", "storageClass": [DEFAULT_CLASS]}),
    values("metricsServer", {"tls.type": "cert-manager", "args": ["--v=2"]}),
    values("metricsServer", {"tls.existingSecret.name": "mine", "apiService.caBundle": "PEM"}),
    values("volcano", {"basic.admission_secret_name": "mine", "custom.admission_podLabels.team": "a"}),
    {"network.cni": "none", "addons.charts.net": REPO | {"chart": "cilium"}},
    {"addons.charts.policies": {"chart": "./charts/cilium"}},
]


def stored(edits):
    return Plan.model_validate_json(plan(edits).model_dump_json())


@pytest.mark.parametrize(("edits", "expected"), REFUSED, ids=[expected[:60] for _, expected in REFUSED])
def test_a_mistake_is_refused_once_but_locks_no_running_cluster_out(edits, expected):
    (message,) = refusals(None, plan(edits))
    assert message.startswith(expected) and "s3cret" not in message
    running = stored(edits)
    edited_elsewhere = plan(edits | {"pools.work.labels": {"a": "b"}}, running)
    assert refusals(running, edited_elsewhere) == []
    assert message in warnings(edited_elsewhere)


@pytest.mark.parametrize("edits", ALLOWED)
def test_what_works_is_let_through(edits):
    assert refusals(None, plan(edits)) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"proxmox.vm.cpuType": "kvm64"}, "kvm64 cannot run"),
        ({"pools.work.memory": "512Mi"}, {"pools.work.memory": "600Mi"}, "600Mi is too little"),
        ({"network.dns": ["192.0.2.23"]}, {"pools.work.count": 3}, "collides with the address of lab-work-3"),
        (values("cilium", {MASK: 26}), values("cilium", {MASK: 25}), "has no effect"),
        (ADDONS, values("cilium", {"ipam.mode": "cluster-pool"}), "cannot change from kubernetes to cluster-pool"),
    ],
)
def test_an_edit_that_makes_or_changes_a_mistake_is_refused(before, after, expected):
    running = stored(before)
    (message,) = refusals(running, plan(before | after, running))
    assert expected in message


def test_what_may_work_is_a_warning():
    tight = plan({"pools.control.cpu": 1} | values("cilium", {"l2announcements.enabled": False}, BALANCERS))
    assert [each.partition(":")[0] for each in warnings(tight)] == [
        "pools.control.cpu",
        "addons.cilium.values.l2announcements.enabled",
    ]


@pytest.mark.parametrize("odd", [None, "text", 7, [[1], {"a": None}], {"a": [1]}], ids=str)
def test_values_of_the_wrong_shape_give_no_traceback(odd):
    blamed = {expected.removesuffix(": ") for _, expected in REFUSED if ".values." in expected}
    for key in sorted({*blamed, *(each.rpartition(".")[0] for each in blamed if each.count(".") > 3)}):
        if ".charts." not in key:
            assert all(": " in each for each in refusals(None, plan(ADDONS | {key: odd})))
