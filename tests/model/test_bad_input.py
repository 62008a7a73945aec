import re

import pytest

from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from tests.model.samples import DOCKER, GONE, KUBEADM, LIBVIRT, NONE, SSH_KEY, config, plan, problems

SIX = {"network.subnet6": "2001:db8::/64"}
CLASSES = {"a": {"storage": "x", "default": True}, "b": {"storage": "y", "default": True}}
TWO_HOSTS = LIBVIRT | {"libvirt.hosts": {"a": "qemu:///system", "b": "qemu+ssh://b/system"}}

# Each edit is one mistake, and gets one message. "..." stands for any text.
CASES = [
    ({"pools.work.memroy": "4Gi"}, "pools.work.memroy: unknown key; did you mean memory?"),
    ({"pools.work.firstAddress": GONE, "pools.work.first_address": "192.0.2.21"}, "...did you mean firstAddress?"),
    ({"pools.work.profile": GONE, "pools.work.profil": "small"}, "pools.work.profil: unknown key; did you mean..."),
    ({"network.vip": GONE, "network.VIP": "192.0.2.10"}, "network.VIP: unknown key; did you mean vip?"),
    ({"cluster.vlan": 3}, "cluster.vlan: unknown key; it belongs at network.vlan or ..."),
    ({"rollout.zzz": 3}, "rollout.zzz: unknown key; the keys here are batch, hold, ..."),
    ({"addon": {}}, "addon: unknown key; did you mean addons?"),
    ({"proxmoxtoken": "s3cret"}, "kubewright:proxmoxtoken: unknown key; did you mean kubewright:proxmoxToken?"),
    ({"pools.work.role": GONE}, "pools.work.role: is missing; add it (either control-plane or worker)"),
    ({"network": GONE}, "network: is missing; add it (the nodes' subnet ..."),
    ({"pools": ["work"]}, "pools: a list is not a mapping; write each entry as `name: ...`"),
    ({"pools.work": 3}, "pools.work: 3 is not a mapping; write keys under it, such as ..."),
    ({"pools.work.role": "wroker"}, "pools.work.role: wroker is not one of ...; did you mean worker?"),
    ({"pools.work.count": True}, "pools.work.count: true is not a whole number; ..."),
    ({"pools.work.count": 1.5}, "pools.work.count: 1.5 is not a whole number; ..."),
    ({"pools.work.count": -1}, "pools.work.count: -1 is out of range; give a number from 0 to 1000"),
    ({"pools.work.count": 10**12}, "pools.work.count: 1000000000000 is out of range; ..."),
    ({"pools.work.memory": 4096}, "pools.work.memory: 4096 is ambiguous without a unit; write it like 4Gi or 4096Mi"),
    ({"pools.work.memory": "4,096Mi"}, "pools.work.memory: 4,096Mi is not a size; ..."),
    ({"pools.work.memory": "4Mi"}, "pools.work.memory: 4Mi is out of range; ..."),
    ({"pools.work.disk": "1500Mi"}, "pools.work.disk: 1500Mi is not a whole number of GiB; write 2Gi"),
    ({"profiles.small.cpu": 0}, "profiles.small.cpu: 0 is out of range; ..."),
    ({"pools.work.profile": "smal"}, "pools.work.profile: smal is not among the profiles; did you mean small?"),
    ({"profiles.small.disk": GONE, "pools.work.disk": "9Gi"}, "pools.control.disk: is missing; ..."),
    ({"cluster.kubernetesVersion": 1.3}, "cluster.kubernetesVersion: 1.3 was read as a number, ... such as 1.30.2"),
    ({"cluster.kubernetesVersion": "latest"}, "cluster.kubernetesVersion: latest is not a full version; ..."),
    ({"cluster.kubernetesVersion": GONE}, "cluster.kubernetesVersion: is missing; ..."),
    ({"cluster.kubernetesVersion": "1.36.0"}, "... not supported by Talos 1.12.6; use Kubernetes 1.30 to 1.35, ..."),
    ({"cluster.talos.version": "1.9.0"}, "cluster.talos.version: 1.9.0 is not supported, ...; use 1.12 or later..."),
    ({"cluster.talos": GONE}, "cluster.talos.version: is missing; ..."),
    (
        {"cluster.talos.patches": [{"op": "add", "path": "/a"}]},
        "cluster.talos.patches[0]: ... in the main document; ...",
    ),
    ({"cluster.talos.patches": {"sysctls": {}}}, "cluster.talos.patches[0]: the value is not a Talos patch; ..."),
    ({"cluster.talos.patches": "@patch.yaml"}, "cluster.talos.patches[0]: ... names a file, ..."),
    ({"cluster.talos.extensions": ["a\nb: c"]}, 'cluster.talos.extensions[0]: "a\\nb: c" is not an extension...'),
    ({"cluster.sshKeys": SSH_KEY}, "cluster.sshKeys: Talos has no SSH; ..."),
    ({"cluster.name": "My_Lab"}, "cluster.name: My_Lab is not a valid name; ..."),
    ({"cluster.name": "a" * 33}, "cluster.name: aaa... at most 32 ..."),
    ({"cluster.endpoint": "http://api:6443"}, "cluster.endpoint: http://api:6443 does not start with https://; ..."),
    ({"proxmox.endpoint": "https://pve:8006/x"}, "proxmox.endpoint: ... has a path; write just https://pve:8006"),
    ({"proxmox.endpoint": "https://pve:99999"}, "proxmox.endpoint: https://pve:99999 is not a URL; ..."),
    ({"proxmox.hosts": []}, "proxmox.hosts: is empty; ..."),
    ({"proxmox.insecure": True, "proxmox.caFile": "ca.pem"}, "proxmox.insecure: true would leave caFile unused; ..."),
    ({"proxmox": GONE}, "proxmox, libvirt, docker: none is set; ..."),
    ({"docker": {}}, "proxmox, docker: a stack has one back end; ..."),
    ({"proxmox": GONE, "docker": {}}, "cluster.distribution: talos does not run on the docker back end; ..."),
    ({"pools.control.count": 2}, "pools.control.count: 2 control planes are an even number, ... 1 or 3"),
    ({"pools.control.count": 0}, "pools.control.count: 0 control planes cannot run a cluster; ..."),
    ({"pools.control": GONE}, "pools: 0 control planes cannot run a cluster; ..."),
    ({"network.vip": GONE}, "network.vip: is missing, and 3 control planes need one address to share; ..."),
    ({"network.vip": "192.0.2.12"}, "pools.control.firstAddress: 192.0.2.11-192.0.2.13 overlaps network.vip ..."),
    ({"network.vip": "192.0.2.1"}, "network.vip: 192.0.2.1 overlaps network.gateway ..."),
    ({"network.vip": "192.0.2.10/24"}, "network.vip: 192.0.2.10/24 has a prefix length; write just 192.0.2.10"),
    ({"network.gateway": "192.0.3.1"}, "network.gateway: 192.0.3.1 is outside the subnet 192.0.2.0/24; ..."),
    ({"network.gateway": 1}, "network.gateway: 1 is not an IPv4 address; ..."),
    ({"network.subnet": "192.0.2.5/24"}, "network.subnet: ... is not the start of its range; write 192.0.2.0/24"),
    ({"pools.work.firstAddress": "192.0.2.13"}, "pools.work.firstAddress: ... overlaps pools.control.firstAddress ..."),
    ({"pools.work.firstAddress": "192.0.2.254"}, "pools.work.firstAddress: ... network or broadcast address ..."),
    ({"pools.work.count": 240}, "pools.work.firstAddress: 192.0.2.21-192.0.3.4 runs past the end of the subnet ..."),
    ({"pools.work.firstAddress": "255.255.255.255"}, "pools.work.firstAddress: ... is outside the subnet ..."),
    ({"network.loadBalancers": "192.0.2.20-192.0.2.30"}, "network.loadBalancers: ... overlaps pools.work..."),
    ({"network.loadBalancers": "192.0.2.99-192.0.2.90"}, "network.loadBalancers[0]: ... ends before it starts; ..."),
    ({"network.loadBalancers": "10.0.0.0/8"}, "network.loadBalancers: 10.0.0.0/8 is outside the subnet ..."),
    ({"network.loadBalancers": "192.0.2.99", "network.cni": "none"}, "network.loadBalancers: only Cilium ..."),
    ({"network.pods": "192.0.0.0/16"}, "network.pods: 192.0.0.0/16 overlaps network.subnet (192.0.2.0/24); ..."),
    ({"network.pods": "10.96.0.0/12"}, "network.services: 10.96.0.0/16 (the default) overlaps network.pods ..."),
    ({"network.pods": "10.244.0.0/22"}, "network.pods: ... has room for 4 nodes at /24 each, not 5; use a /21 ..."),
    ({"network.pods": ["10.1.0.0/16", "10.2.0.0/16"]}, "network.pods: ... repeat a family; ..."),
    ({"network.pods": ["10.1.0.0/16", "fd00::/56"]}, "network.pods: fd00::/56 is IPv6, ...; set network.subnet6"),
    ({"network.services": "11.0.0.0/8"}, "network.services: 11.0.0.0/8 is a size that ...; use from /12 to /28"),
    (SIX | {"network.pods": ["10.1.0.0/16", "fd00::/112"]}, "network.nodeMask.ipv6: 64 cannot split ..."),
    (
        SIX | {"network.pods": ["fd00::/56", "10.1.0.0/16"], "network.services": ["10.2.0.0/16", "fd01::/112"]},
        "network.services: ... list the same families, in the same order",
    ),
    (SIX | {"network.gateway6": "2001:db8::b"}, "pools.control.firstAddress6: ... (the default) overlaps ..."),
    ({"pools.work.firstAddress6": "2001:db8::1"}, "pools.work.firstAddress6: ... set network.subnet6, or remove it"),
    ({"network.cni": "bridge"}, "network.cni: bridge works with kubeadm only; ..."),
    ({"pools.work.hosts": "pve9"}, "pools.work.hosts: pve9 is not in proxmox.hosts (pve1, pve2, pve3); ..."),
    ({"pools.work.firstVmId": 9998}, "pools.work.firstVmId: 9998 gives a node the id 9999, ..."),
    ({"pools.work.firstVmId": 102, "pools.control.firstVmId": 100}, "pools.work.firstVmId: 102-103 overlaps ..."),
    ({"pools.work.nodes.lab-work-3.absent": True}, "pools.work.nodes: lab-work-3 is not a node of this pool, ..."),
    ({"pools.work.nodes.lab-work-1.mac": "01:00:5E:00:53:01"}, "pools.work.nodes.lab-work-1.mac: ... multicast ..."),
    (
        {f"pools.work.nodes.lab-work-{n}.mac": "02:00:5e:00:53:01" for n in (1, 2)},
        "pools.work.nodes.lab-work-2.mac: lab-work-2 and lab-work-1 both get the MAC address 02:00:5E:00:53:01; ...",
    ),
    ({"pools.work.labels": {"a b": "c"}}, 'pools.work.labels["a b"]: "a b" is not a valid key; ...'),
    ({"pools.work.labels": {"cuda": 12.1}}, "pools.work.labels.cuda: 12.1 was read as a number, ...put it in quotes"),
    ({"pools.work.labels": {"a": "$(id)"}}, "pools.work.labels.a: $(id) is not a valid value; ..."),
    ({"pools.work.labels": {"topology.kubernetes.io/zone": "a"}}, "pools.work.labels: ... is set from proxmox..."),
    ({"pools.work.taints": "gpu"}, "pools.work.taints[0]: gpu is not a taint; write it like gpu=true:NoSchedule"),
    ({"pools.work.taints": ["a=1:NoExecute", "a=2:NoExecute"]}, "pools.work.taints: a:NoExecute is listed 2 times..."),
    ({"pools.work.disks": {"d" * 21: {"size": "1Gi"}}}, "pools.work.disks.ddd... cannot be a disk's serial number..."),
    ({"pools.work.disks.a": {"size": "1Gi", "mount": "/data"}}, "pools.work.disks.a.mount: /data is read-only ..."),
    ({"pools.work.disks.a": {"size": "1Gi", "mount": "/var/../etc"}}, "pools.work.disks.a.mount: ... not a mount ..."),
    ({"pools.work.devices": {"address": "01:00.0"}}, "pools.work.devices[0]: ... give `mapping` alone, ..."),
    ({"pools.work.nics": {"bridge": "b", "firstAddress": "192.0.2.99/24"}}, "... give the card a network of its own"),
    ({"pools.work.nics": {"bridge": "b", "firstAddress": "10.9.9.254/24"}}, "... leaves no room for 2 nodes ..."),
    ({"profiles.small.bandwidth": "1Gbit"}, "profiles.small.bandwidth: is for libvirt, ..."),
    ({"rollout.hold": "lab-work-9"}, "rollout.hold: lab-work-9 is not a node of this stack; ..."),
    ({"rollout.allowDataLoss": True}, "rollout.allowDataLoss[0]: true is not a node's name; list each node ..."),
    ({"rollout.timeout": "soon"}, "rollout.timeout: soon is not a duration; ..."),
    ({"addons.volcano": None}, "addons.volcano: an empty value does not say whether to install it; ..."),
    ({"addons.cilium": False}, "addons.cilium: false does not turn Cilium off; set network.cni ..."),
    ({"addons.cilium": {}, "network.cni": "none"}, "addons.cilium: has no effect while network.cni is none; ..."),
    ({"addons.csi.storageClasses": CLASSES}, "addons.csi.storageClasses: a and b are each the default; ..."),
    ({"addons.charts.a": {"repo": "https://example.org"}}, "addons.charts.a.version: is missing; ..."),
    ({"addons.charts.a": {"chart": "x/y", "version": "1.0.0"}}, "addons.charts.a.repo: is missing; ..."),
    ({"addons.charts.a": {"chart": "./a", "version": 9}}, "addons.charts.a.version: 9 was not read as text, ..."),
    ({"addons.charts.a": {"chart": "./a", "version": "9.x"}}, "addons.charts.a.version: 9.x is not one exact ..."),
    ({"addons.charts.a": {"chart": "./a", "dependsOn": "cilum"}}, "... did you mean cilium?"),
    ({"addons.charts.a": {"chart": "./a", "dependsOn": "a"}}, "addons.charts.a.dependsOn: a -> a is a circle; ..."),
    ({"addons.charts.cilium": {"chart": "./a"}}, "addons.charts.cilium: is a name kept for built-in add-ons; ..."),
    (KUBEADM | {"cluster.image": GONE}, "cluster.image: is missing; ..."),
    (KUBEADM | {"cluster.image": {}}, "cluster.image: has neither url nor path; ..."),
    (KUBEADM | {"cluster.image": {"url": "http://example.org/a.img"}}, "cluster.image.sha256: is missing, ..."),
    (KUBEADM | {"cluster.image": {"path": "a.raw.xz"}}, "cluster.image.path: a.raw.xz is not a plain disk; ..."),
    (KUBEADM | {"cluster.kubernetesVersion": "1.30.0"}, "... not supported with kubeadm, ...; use 1.32 or ..."),
    (KUBEADM | {"pools.control.cpu": 1}, "pools.control.cpu: 1 fails kubeadm's check ...; give at least 2"),
    (KUBEADM | {"profiles.small.memory": "1Gi"}, "profiles.small.memory: 1024Mi fails ...; give at least 1700Mi"),
    (KUBEADM | {"pools.work.talos": {}}, "pools.work.talos: has no effect with the distribution kubeadm; ..."),
    (KUBEADM | {"cluster.sshKeys": "~/.ssh/id.pub"}, "cluster.sshKeys[0]: the value is not an SSH public key; ..."),
    (NONE | {"addons.volcano": {}}, "addons: cannot be installed with the distribution none, ..."),
    (NONE | {"pools": {}}, "pools: there is no node; ..."),
    (DOCKER | {"pools.work.disks.a.size": "1Gi"}, "pools.work.disks: is not available on docker; ..."),
    (DOCKER | {"pools.work.firstVmId": 100}, "pools.work.firstVmId: 100 is for proxmox, ..."),
    (DOCKER | {"addons.csi.storageClasses": {}}, "addons.csi: the Proxmox CSI does not work on docker; ..."),
    (LIBVIRT | {"network.vlan": 3}, "network.vlan: 3 has no effect on a NAT network; ..."),
    (LIBVIRT | {"libvirt.hosts": {"a": "qemu:///session"}}, "libvirt.hosts.a: ... is not a libvirt system URI; ..."),
    (LIBVIRT | {"pools.work.devices": {"address": "01:00.0"}}, "... both get the device 0000:01:00.0 of local; ..."),
    (TWO_HOSTS, "network.bridge: is missing, and a NAT network cannot span a, b; ..."),
]


@pytest.mark.parametrize(("edits", "expected"), CASES, ids=[expected[:60] for _, expected in CASES])
def test_one_mistake_gets_one_message(edits, expected):
    (message,) = problems(edits)
    assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), message), message


def test_every_problem_is_reported_at_once_across_keys_too():
    found = problems(
        {
            "cluster.kubernetesVersion": 1.3,
            "network.vlan": 5000,
            "network.pods": "192.0.0.0/16",
            "pools.control.count": 2,
            "pools.work.memory": 8,
            "pools.work.colour": "red",
            "pools.work.firstAddress": "192.0.2.12",
            "pools.Bad_Name": {"role": "worker", "count": 1, "profile": "small", "firstAddress": "10.0.0.1"},
        }
    )
    assert sorted(problem.partition(": ")[0] for problem in found) == [
        "cluster.kubernetesVersion",
        "network.pods",
        "network.vlan",
        "pools.Bad_Name",
        "pools.Bad_Name.firstAddress",
        "pools.control.count",
        "pools.work.colour",
        "pools.work.firstAddress",
        "pools.work.memory",
    ]


def test_the_limit_on_nodes_counts_all_pools():
    wide = {"network.subnet": "192.0.0.0/16", "network.pods": "10.128.0.0/12"}
    assert len(plan(wide | {"pools.work.count": 997}).nodes) == 1000
    assert problems(wide | {"pools.work.count": 998}) == [
        "pools: 1001 nodes are more than the limit of 1000; lower the counts"
    ]


def test_a_stack_name_that_cannot_name_nodes_asks_for_a_cluster_name():
    with pytest.raises(ConfigError, match=r"cluster\.name: Team_A, the stack's name, cannot start a node's name"):
        parse(config({"cluster.name": GONE}), "Team_A")


def test_a_section_under_another_namespace_is_one_problem():
    given = config()
    given["myproject:pools"] = given.pop("kubewright:pools")
    with pytest.raises(ConfigError) as caught:
        parse(given, "lab")
    assert caught.value.problems == [
        "myproject:pools: is under another namespace, where it is never read; use kubewright:pools"
    ]


def test_other_projects_and_providers_keep_their_own_keys():
    others = {"pulumi:tags": {}, "kubernetes:cluster": "a", "myproject:replicas": 3}
    secrets = {f"kubewright:{name}": "x" for name in ("proxmoxToken", "csiToken", "identity")}
    assert parse(config() | others | secrets, "lab") == plan()


def test_a_key_set_without_path_says_so():
    with pytest.raises(ConfigError, match=r"pools\.work\.count.*pulumi config set --path"):
        parse(config() | {"kubewright:pools.work.count": "5"}, "lab")


@pytest.mark.parametrize(
    "edits",
    [
        {"proxmox.token": "s3cret"},
        {"proxmox.endpoint": "https://root:s3cret@pve1:8006"},
        {"proxmox.endpoint": "root:s3cret@pve 1"},
        {"addons.charts.a": {"repo": "ftp://me:s3cret@example.org", "version": "1.0.0"}},
        {"addons.cilium.values": "password: s3cret"},
        {"cluster.talos.patches": "token: s3cret"},
        KUBEADM | {"cluster.sshKeys": "-----BEGIN OPENSSH PRIVATE KEY-----\ns3cret"},
        LIBVIRT | {"libvirt.hosts": {"a": "qemu+ssh://me:s3cret@a/system"}},
    ],
)
def test_no_message_repeats_a_secret(edits):
    assert "s3cret" not in "".join(problems(edits))
