import hashlib
from ipaddress import ip_network

import pytest

from kubewright.model.load import parse, warnings
from kubewright.model.plan import Bandwidth, Taint
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, NONE, SSH_KEY, config, example, plan


def hosts(found, pool):
    return [node.host for node in found.nodes if node.pool == pool]


@pytest.mark.parametrize(
    ("key", "usual", "typed"),
    [
        ("cluster.kubernetesVersion", "1.34.3", ["v1.34.3", " 1.34.3 "]),
        ("pools.work.memory", "8Gi", ["8GiB", "8G", "8GB", "8g", "8 Gi", "8192Mi", "8192M", "8.0Gi"]),
        ("pools.work.disk", "512Gi", ["0.5Ti", "524288Mi"]),
        ("pools.control.role", "control-plane", ["controlplane", "controlPlane", "control_plane", "master"]),
        ("pools.work.count", 3, ["3", 3.0]),
        ("pools.work.labels", {"gpu": "true", "rack": "7"}, [{"rack": 7, "gpu": True}]),
        ("pools.work.taints", [{"key": "a", "value": "b", "effect": "NoSchedule"}], ["a=b:NoSchedule"]),
        ("pools.work.taints", ["a=b:NoSchedule"], [[{"a=b": "NoSchedule"}], "a=b:noschedule"]),
        ("network.dns", ["192.0.2.53"], ["192.0.2.53"]),
        ("network.loadBalancers", ["192.0.2.50-192.0.2.60"], ["192.0.2.50 - 192.0.2.60"]),
        ("network.vlan", GONE, [None]),
        ("proxmox.insecure", True, ["true", "yes", "On"]),
        ("proxmox.endpoint", "https://pve:8006", ["pve", "PVE:8006", "https://pve:8006/api2/json/"]),
        ("proxmox.vm.tags", ["a", "b"], [["B", "a", "b"]]),
        ("cluster.talos.extensions", ["a", "b"], [["siderolabs/b", "a", "b"]]),
        ("cluster.talos.patches", [{"machine": {"a": "off"}}], ["machine:\n  a: off\n", {"machine": {"a": "off"}}]),
        ("rollout.timeout", 5400, ["1h30m", "90m", "5400s", "1.5h"]),
        ("addons.metricsServer", {}, [True, "true"]),
        ("addons.metricsServer", GONE, [False]),
    ],
)
def test_other_spellings_give_the_same_plan(key, usual, typed):
    for value in typed:
        assert plan({key: value}) == plan({key: usual}), value


def test_a_node_is_spelled_out_and_what_it_derives_never_changes():
    """These values are stored in running clusters. If one changes, their nodes are rebuilt."""
    node = plan().node("lab-work-2")
    assert (node.address, node.host, node.datastore) == ("192.0.2.22", "pve2", "tank")
    assert (node.cpu, node.memory_mib, node.disk_gib) == (2, 4096, 40)
    assert (node.mac, node.vm_id, node.birth) == ("02:B5:AB:7F:CF:E2", 983022, "746c9858")
    assert node.provider_id == f"proxmox://lab/{node.vm_id}"
    assert node.labels == {"topology.kubernetes.io/region": "lab", "topology.kubernetes.io/zone": "pve2"}
    assert plan(DOCKER).node("lab-work-2").birth == "cfe772a8"
    everything = {
        "network.subnet6": "2001:db8::/64",
        "network.gateway6": "fe80::1",
        "network.vlan": 7,
        "pools.work.disks": {"a": {"size": "1Gi", "mount": "/var/mnt/a"}, "b": {"size": "1Gi"}},
        "pools.work.devices": {"mapping": "gpu"},
        "pools.work.nics": {"bridge": "vmbr1", "firstAddress": "198.51.100.1/24"},
    }
    full = plan(everything)
    assert full.node("lab-work-2").birth == "12817b2d"
    assert (full.network.pods[1], full.network.services[1]) == ("fda5:1146:d380::/52", "fda5:1146:d380:f000::/112")


def test_defaults():
    found = plan()
    assert found.endpoint == "https://192.0.2.10:6443"
    assert (found.network.pods, found.network.services) == (("10.244.0.0/16",), ("10.96.0.0/16",))
    assert (found.network.bridge, found.network.dns) == ("vmbr0", ("192.0.2.1",))
    assert list(found.addons.releases()) == ["cilium"]
    assert plan(LIBVIRT).network.bridge is None
    assert plan({"pools.control.count": 1, "network.vip": GONE}).endpoint == "https://192.0.2.11:6443"
    assert parse(config({"cluster.name": GONE}), "org/project/test").nodes[0].name == "test-control-1"
    assert warnings(found) == []


def test_optional_keys_reach_the_plan():
    found = plan(
        LIBVIRT
        | {
            "cluster.endpoint": "api.example.org",
            "cluster.sshKeys": SSH_KEY,
            "cluster.cloudInit": "#cloud-config\npackages: [htop]",
            "cluster.registryMirrors": {"docker.io": "https://mirror.example.org"},
            "cluster.kubernetesDownloads": "https://mirror.example.org/k8s/",
            "libvirt": {"pool": "vms", "virtualization": "qemu"},
            "network.mtu": 9000,
            "profiles.small.bandwidth": "1Gbit",
            "pools.work.bandwidth": {"outbound": "50Mbps"},
            "pools.work.nics": {"bridge": "br1", "vlan": 5, "firstAddress": "198.51.100.11/24"},
            "rollout": {"batch": 2, "gate": "echo '$(x)'\ntrue", "drainTimeout": "1m"},
        }
    )
    assert (found.endpoint, found.ssh_keys) == ("https://api.example.org:6443", (SSH_KEY,))
    assert found.cloud_init == {"packages": ["htop"]}
    assert found.registry_mirrors == {"docker.io": ("https://mirror.example.org",)}
    assert found.kubernetes_downloads == "https://mirror.example.org/k8s"
    assert (found.libvirt.pool, found.libvirt.virtualization, found.network.mtu) == ("vms", "qemu", 9000)
    assert found.nodes[0].bandwidth == Bandwidth(inbound_mbit=1000, outbound_mbit=1000)
    worker = found.node("lab-work-2")
    assert worker.bandwidth == Bandwidth(outbound_mbit=50)
    assert (worker.nics[0].address, worker.nics[0].vlan) == ("198.51.100.12/24", 5)
    assert worker.nics[0].mac != worker.mac
    assert (found.rollout.batch, found.rollout.gate, found.rollout.drain_timeout) == (2, "echo '$(x)'\ntrue", 60)


def test_control_planes_are_tainted_only_beside_workers():
    taint = (Taint(key="node-role.kubernetes.io/control-plane", effect="NoSchedule"),)
    assert plan().nodes[0].taints == taint
    assert plan({"pools.work.count": 0}).nodes[0].taints == ()
    assert plan({"cluster.scheduleOnControlPlanes": True}).nodes[0].taints == ()
    assert plan({"cluster.scheduleOnControlPlanes": False, "pools.work.count": 0}).nodes[0].taints == taint


def test_subnet6_alone_gives_dual_stack_on_private_ranges():
    found = plan({"network.subnet6": "2001:db8::/64"})
    pods, services = ip_network(found.network.pods[1]), ip_network(found.network.services[1])
    assert pods.subnet_of(ip_network("fd00::/8")) and not pods.overlaps(services)
    assert found.node("lab-control-1").address6 == "2001:db8::b"
    assert plan({"network.subnet6": "2001:db8::/64", "cluster.name": "other"}).network.pods[1] != str(pods)


def test_services_follow_the_family_order_of_pods():
    found = plan({"network.subnet6": "2001:db8::/64", "network.pods": ["fd00::/56", "10.1.0.0/16"]})
    assert [ip_network(each).version for each in found.network.services] == [6, 4]


def test_nodes_stay_on_their_hosts_and_new_ones_fill_the_emptiest():
    first = plan({"proxmox.hosts": ["pve1", "pve2"], "pools.work.count": 4})
    assert hosts(first, "work") == ["pve1", "pve2", "pve1", "pve2"]
    grown = plan({"proxmox.hosts": ["pve3", "pve1", "pve2"], "pools.work.count": 6}, first)
    assert hosts(grown, "work") == ["pve1", "pve2", "pve1", "pve2", "pve3", "pve3"]
    assert hosts(plan({"pools.work.hosts": ["pve2", "pve3"]}, first), "work") == ["pve3", "pve2"]
    assert hosts(plan({"pools.work.nodes.lab-work-2.host": "pve3"}, first), "work") == ["pve1", "pve3"]


def test_absent_drops_one_node_and_frees_its_place():
    before = plan()
    after = plan({"pools.control.count": 4, "pools.control.nodes.lab-control-2.absent": True}, before)
    assert [(node.name[-1], node.address, node.host) for node in after.control_planes] == [
        ("1", "192.0.2.11", "pve1"),
        ("3", "192.0.2.13", "pve3"),
        ("4", "192.0.2.14", "pve2"),
    ]
    assert warnings(after) == []


def test_one_of_three_control_planes_may_be_absent_with_a_warning():
    (warning,) = warnings(plan({"pools.control.nodes.lab-control-1.absent": True}))
    assert warning.startswith("pools.control.count: 2 control planes survive no more failures than 1")


def test_a_held_node_keeps_its_whole_record():
    before = plan()
    edits = {"pools.work.memory": "9Gi", "network.vlan": 4, "cluster.talos.version": "1.12.7"}
    after = plan(edits | {"rollout.hold": "lab-work-1"}, before)
    assert after.node("lab-work-1") == before.node("lab-work-1")
    assert after.node("lab-work-2").memory_mib == 9216


def test_distribution_none_makes_machines_only():
    found = plan(NONE | {"pools.control.count": 2})
    assert (found.endpoint, found.network.vip, found.network.cni) == (None, None, "none")
    assert found.addons.releases() == {}
    assert {(node.kubernetes_version, node.taints, node.provider_id) for node in found.nodes} == {(None, (), None)}
    assert [each.partition(":")[0] for each in warnings(found)] == ["cluster.kubernetesVersion", "network.vip"]


@pytest.mark.parametrize(
    ("edits", "start"),
    [
        ({"proxmox.hosts": ["pve1", "pve2"]}, "proxmox.hosts: pve1 holds 2 of 3 control planes"),
        ({"proxmox.insecure": True}, "proxmox.insecure: the API's certificate is not checked"),
        ({"rollout.hold": "lab-work-1"}, "rollout.hold: no change reaches lab-work-1"),
        ({"rollout.allowDataLoss": "lab-work-1"}, "rollout.allowDataLoss: any rebuild may wipe lab-work-1"),
        (KUBEADM | {"cluster.image": {"url": "https://example.org/a.img"}}, "cluster.image.sha256: is not set"),
    ],
)
def test_warnings(edits, start):
    (warning,) = warnings(plan(edits))
    assert warning.startswith(start)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (None, "oci://ghcr.io/sergelogvinov/charts/proxmox-csi-plugin", "0.5.9")),
        ({"repo": "oci://example.org/m/"}, (None, "oci://example.org/m/proxmox-csi-plugin", "0.5.9")),
        ({"repo": "https://example.org", "version": "1.0.0"}, ("https://example.org", "proxmox-csi-plugin", "1.0.0")),
        ({"chart": "./charts/csi"}, (None, "./charts/csi", None)),
    ],
)
def test_a_chart_may_come_from_a_mirror_or_a_path(given, expected):
    csi = plan({"addons.csi": given | {"storageClasses": {"a": {"storage": "b"}}}}).addons.csi
    assert (csi.repo, csi.chart, csi.version) == expected


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [
        ([], "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"),
        (["qemu-guest-agent"], "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"),
        (["qemu-guest-agent", "iscsi-tools"], "dc7b152cb3ea99b821fcb7340ce7168313ce393d663740b791c36f6e95fc8586"),
        (["iscsi-tools", "util-linux-tools"], "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"),
    ],
)
def test_schematic_ids_are_the_image_factorys(extensions, expected):
    node = plan({"cluster.talos.extensions": extensions[:1], "pools.work.talos.extensions": extensions[1:]}).nodes[-1]
    assert hashlib.sha256(node.talos.schematic.encode()).hexdigest() == node.talos.schematic_id == expected
    assert node.image.url == f"https://factory.talos.dev/image/{expected}/v1.12.6/nocloud-amd64.qcow2"
    assert node.talos.installer == f"factory.talos.dev/nocloud-installer/{expected}:v1.12.6"


def test_the_production_stack():
    found = parse(example("production"), "production")
    second, gpu = found.node("prod-control-2"), found.node("prod-gpu-1")
    assert (second.vm_id, second.datastore, second.mac) == (8102, "fast", "00:00:5E:00:53:02")
    assert [next(iter(patch)) for patch in second.talos.patches] == ["machine", "cluster"]
    assert (gpu.memory_mib, gpu.datastore, len(gpu.devices), len(gpu.talos.extensions)) == (5168, "second", 2, 5)
    assert gpu.taints == (Taint(key="gpu", value="true", effect="NoSchedule"),)
    assert found.node("prod-work-2").generation == 2
    assert found.addons.cilium.gateway_api and found.addons.cilium.install_only


def test_the_dual_stack_keeps_ipv6_first():
    found = parse(example("dualstack"), "dualstack")
    assert found.network.pods == ("2001:db8:44::/112", "10.244.0.0/16")
    assert [node.address6 for node in found.nodes] == ["2001:db8:1::131", "2001:db8:1::132"]
    assert (found.network.node_mask6, found.addons.csi.region) == (120, "demo")
