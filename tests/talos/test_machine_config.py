"""Machine configs, rendered and validated by the real talosctl."""

import base64
import os
import re
import subprocess

import pytest
import yaml

from kubewright.model import files
from kubewright.model.identity import Identity
from kubewright.model.supplied import read_supplied
from kubewright.operations.distributions.talos import Talos
from kubewright.operations.distributions.talos.bundle import secrets_bundle
from kubewright.operations.distributions.talos.machine_config import render
from kubewright.tools.project_files import OnDisk
from tests.model.samples import EXAMPLES
from tests.talos.double.config import Config
from tests.talos.jobs import identity, job, sections

STACKS = [path for path in EXAMPLES if "docker" not in sections(path) and "none" not in path.name]
AS_TALOS = {
    "cluster.distribution": "talos",
    "cluster.talos.version": "1.12.6",
    **dict.fromkeys(("cluster.image", "cluster.sshKeys", "cluster.cloudInit")),
}
DUAL_STACK = {
    "network.subnet6": "2001:db8:1::/64",
    "network.gateway6": "2001:db8:1::1",
    "network.pods": ["2001:db8:44::/112", "10.244.0.0/16"],
    "network.services": ["2001:db8:96::/112", "10.96.0.0/16"],
    "network.nodeMask": {"ipv4": 25, "ipv6": 120},
    "pools.control.firstAddress6": "2001:db8:1::11",
    "pools.work.firstAddress6": "2001:db8:1::21",
}


def config_of(name, edits=None, who=None):
    made = job(edits, who=who)
    rendered = render(made, made.plan.node(name))
    rendered.validate()
    return Config(rendered.text)


def control(edits=None, who=None):
    return config_of("lab-control-1", edits, who)


def worker(edits=None):
    return config_of("lab-work-1", edits)


def test_the_example_stacks_are_there():
    assert {"lab", "dualstack", "production", "researcher", "ubuntu-lab"} <= {
        path.name.split(".")[1] for path in STACKS
    }


@pytest.mark.parametrize("stack", STACKS, ids=lambda path: path.name)
def test_every_node_of_an_example_passes_strict_validation(stack):
    """The kubeadm examples too, turned to Talos, as they bring libvirt, a search domain and a cluster with no VIP."""
    config = sections(stack)
    for pool in config["pools"].values():
        pool.pop("kubeadm", None)
    with files.reading(OnDisk(stack.parent)):
        made = job({} if config["cluster"]["distribution"] == "talos" else AS_TALOS, config)
    for node in made.plan.nodes:
        rendered = render(made, node)
        rendered.validate()
        assert Config(rendered.text).hostname == node.name
    assert [finding for finding in Talos(made).findings() if finding.blocking] == []


def test_it_renders_the_same_bytes_whatever_the_other_nodes_are():
    assert control().text == control({"pools.control.count": 3, "pools.work.count": 5}).text


def test_address_route_and_vip_share_one_link_that_is_found_by_mac():
    config, mac = control({"network.mtu": 1400}), job().plan.nodes[0].mac
    [link] = config.of_kind("LinkConfig")
    assert link["addresses"] == [{"address": "192.0.2.11/24"}]
    assert (link["routes"], link["mtu"]) == ([{"gateway": "192.0.2.1"}], 1400)
    assert config.vip(mac) == "192.0.2.10"
    assert config.cluster["etcd"]["advertisedSubnets"] == ["192.0.2.11/32"]


def test_a_worker_has_neither_the_vip_nor_a_key():
    config = worker()
    assert not config.of_kind("Layer2VIPConfig")
    assert not config.machine["ca"]["key"]
    assert not config.cluster["ca"]["key"]
    assert not {"etcd", "serviceAccount", "secretboxEncryptionSecret"} & config.cluster.keys()


def test_cilium_takes_the_place_of_the_cni_kube_proxy_and_dns_forwarding():
    config = control()
    assert config.cluster["network"]["cni"] == {"name": "none"}
    assert config.cluster["proxy"]["disabled"] is True
    assert config.machine["features"]["hostDNS"]["forwardKubeDNSToHost"] is False
    assert config.machine["features"]["kubePrism"] == {"enabled": True, "port": 7445}


def test_kube_proxy_stays_where_cilium_does_not_replace_it():
    edits = {"addons": {"cilium": {"values": {"kubeProxyReplacement": False}}}}
    assert not control(edits).cluster["proxy"].get("disabled")


def test_the_users_own_cni_keeps_kube_proxy():
    cluster = control({"network.cni": "none"}).cluster
    assert cluster["network"]["cni"] == {"name": "none"}
    assert not cluster["proxy"].get("disabled")


def test_dual_stack_keeps_the_first_family_first():
    config = control(DUAL_STACK)
    assert config.cluster["network"]["podSubnets"] == DUAL_STACK["network.pods"]
    assert config.cluster["network"]["serviceSubnets"] == DUAL_STACK["network.services"]
    assert config.machine["kubelet"]["nodeIP"]["validSubnets"] == ["2001:db8:1::11/128", "192.0.2.11/32"]
    masks = {"node-cidr-mask-size-ipv4": "25", "node-cidr-mask-size-ipv6": "120"}
    assert config.cluster["controllerManager"]["extraArgs"] == masks
    assert config.of_kind("LinkConfig")[0]["routes"] == [{"gateway": "192.0.2.1"}, {"gateway": "2001:db8:1::1"}]


def test_the_api_certificate_names_the_endpoint_and_the_vip():
    cluster = control({"cluster.endpoint": "https://api.example.org:6443"}).cluster
    assert cluster["controlPlane"]["endpoint"] == "https://api.example.org:6443"
    assert cluster["apiServer"]["certSANs"] == ["api.example.org", "192.0.2.10"]


def test_extra_cards_dns_and_mirrors():
    config = worker(
        {
            "pools.work.nics": [
                {"bridge": "vmbr1", "mtu": 9000, "firstAddress": "198.51.100.21/24"},
                {"bridge": "vmbr2"},
            ],
            "network.dns": ["198.51.100.53"],
            "network.domain": "example.org",
            "cluster.registryMirrors": {"docker.io": ["https://a.example.org", "https://b.example.org/v2/hub"]},
        }
    )
    _, storage, bare = config.of_kind("LinkConfig")
    assert (storage["mtu"], storage["addresses"]) == (9000, [{"address": "198.51.100.21/24"}])
    assert "routes" not in storage
    assert "addresses" not in bare
    assert len({alias["selector"]["match"] for alias in config.of_kind("LinkAliasConfig")}) == 3
    [resolver] = config.of_kind("ResolverConfig")
    assert resolver["nameservers"] == [{"address": "198.51.100.53"}]
    assert resolver["searchDomains"] == {"domains": ["example.org"]}
    assert config.of_kind("RegistryMirrorConfig")[0]["endpoints"] == [
        {"url": "https://a.example.org"},
        {"url": "https://b.example.org/v2/hub", "overridePath": True},
    ]


def test_a_worker_registers_with_its_taints_provider_id_and_the_labels_that_a_kubelet_may_set():
    labels = {"gpu": "true", "switch": "off", "node-role.kubernetes.io/gpu": ""}
    machine = worker({"pools.work.labels": labels, "pools.work.taints": ["gpu=true:NoSchedule"]}).machine
    topology = {"topology.kubernetes.io/region": "lab", "topology.kubernetes.io/zone": "pve1"}
    assert machine["nodeLabels"] == {"gpu": "true", "switch": "off"} | topology
    assert machine["kubelet"]["extraConfig"] == {
        "providerID": job().plan.node("lab-work-1").provider_id,
        "registerWithTaints": [{"key": "gpu", "value": "true", "effect": "NoSchedule"}],
    }


def test_control_planes_take_workloads_only_when_there_is_no_worker():
    excluded = "node.kubernetes.io/exclude-from-external-load-balancers"
    alone, with_workers = control({"pools.work": None}), control()
    assert alone.cluster["allowSchedulingOnControlPlanes"]
    assert excluded not in alone.machine["nodeLabels"]
    assert not with_workers.cluster["allowSchedulingOnControlPlanes"]
    assert excluded in with_workers.machine["nodeLabels"]


def test_data_disks_are_mounted_on_the_host_where_the_plan_says():
    disks = {
        "fast": {"size": "10Gi", "mount": "/var/mnt/cache"},
        "longhorn": {"size": "20Gi", "mount": "/var/lib/longhorn"},
        "raw": {"size": "30Gi"},
    }
    config = worker({"pools.work.disks": disks})
    [volume] = config.of_kind("UserVolumeConfig")
    assert (volume["name"], volume["provisioning"]["grow"]) == ("cache", True)
    assert "/dev/disk/by-id/virtio-fast" in volume["provisioning"]["diskSelector"]["match"]
    assert config.machine["disks"] == [
        {"device": "/dev/disk/by-id/virtio-longhorn", "partitions": [{"mountpoint": "/var/lib/longhorn"}]}
    ]
    assert [each["source"] for each in config.machine["kubelet"]["extraMounts"]] == [
        "/var/mnt/cache",
        "/var/lib/longhorn",
    ]
    assert "raw" not in re.findall(r"virtio-(\w+)", config.text)
    [warning] = Talos(job({"pools.work.disks": disks})).findings()
    assert not warning.blocking
    assert "pools.work.disks.longhorn.mount: Talos will not grow" in str(warning)


def test_the_installer_is_the_nocloud_one_of_the_pools_schematic():
    image = worker({"pools.work.talos.extensions": ["qemu-guest-agent"]}).machine["install"]["image"]
    schematic = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
    assert image == f"factory.talos.dev/nocloud-installer/{schematic}:v1.12.6"


def test_patches_come_last_the_pools_after_the_clusters_and_text_stays_text():
    text = 'yes: "$(id)" # ü 🙂\n---\n0o644\n'
    config = worker(
        {
            "cluster.talos.patches": [
                {"machine": {"sysctls": {"a": "1", "b": "1"}, "features": {"kubePrism": {"port": 7446}}}},
                {"apiVersion": "v1alpha1", "kind": "TimeSyncConfig", "ntp": {"servers": ["192.0.2.1"]}},
            ],
            "pools.work.talos.patches": [{"machine": {"sysctls": {"b": "2"}, "nodeAnnotations": {"note": text}}}],
        }
    )
    assert config.machine["sysctls"] == {"a": "1", "b": "2"}
    assert config.machine["features"]["kubePrism"]["port"] == 7446
    assert config.machine["nodeAnnotations"] == {"note": text}
    assert config.of_kind("TimeSyncConfig")


@pytest.mark.parametrize(
    ("patch", "named"),
    [
        ({"machine": {"sysctl": {"a": "1"}}}, "sysctl"),
        ({"machine": {"network": {"hostname": "other"}}}, "hostname"),
    ],
)
def test_a_bad_patch_is_found_once_before_any_machine_exists(patch, named):
    [finding] = Talos(job({"pools.work.count": 4, "pools.work.talos.patches": [patch]})).findings()
    assert finding.blocking
    assert finding.problem.startswith("pools.work: talosctl refuses")
    assert named in finding.problem
    assert "pools.work.talos.patches" in finding.fix


def test_a_bad_patch_of_a_single_node_is_found_too():
    key = "pools.work.nodes.lab-work-2.talos.patches"
    [finding] = Talos(job({"pools.work.count": 3, key: [{"machine": {"nonsense": 1}}]})).findings()
    assert finding.blocking and "nonsense" in finding.problem and key in finding.fix


def test_a_missing_talosctl_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    [finding] = Talos(job()).findings()
    assert "make setup" in str(finding)


def test_secrets_have_talos_shapes_and_follow_from_the_seed():
    bundle, other = secrets_bundle(identity()), secrets_bundle(identity("other"))
    for token in (bundle["secrets"]["bootstraptoken"], bundle["trustdinfo"]["token"]):
        assert re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", token)
    assert len(base64.b64decode(bundle["secrets"]["secretboxencryptionsecret"], validate=True)) == 32
    small = [
        value
        for each in (bundle, other)
        for part in ("cluster", "secrets", "trustdinfo")
        for value in each[part].values()
    ]
    assert len(set(small)) == 10
    # Running clusters hold what this seed gives.
    assert bundle["secrets"]["bootstraptoken"] == "4a6wni.bmo7my0rtebgn3zb"


def test_a_bundle_from_talosctl_comes_back_unchanged(tmp_path):
    subprocess.run(["talosctl", "gen", "secrets", "-o", tmp_path / "s.yaml"], check=True, capture_output=True)
    text = (tmp_path / "s.yaml").read_text()
    supplied = read_supplied(text)
    who = Identity(
        **supplied.authorities, service_account_key=supplied.service_account_key, seed="x", supplied=supplied.tokens
    )
    theirs = yaml.safe_load(text)
    theirs["certs"]["k8sserviceaccount"].pop("crt", None)
    assert secrets_bundle(who) == theirs
    assert control(who=who).cluster["id"] == theirs["cluster"]["id"]


def test_talosctl_gets_no_secret_in_its_arguments_or_in_a_file_with_a_name(monkeypatch, tmp_path):
    real = subprocess.run(["which", "talosctl"], capture_output=True, text=True, check=True).stdout.strip()
    (spy := tmp_path / "talosctl").write_text(
        f'#!/bin/sh\necho "$@" >>{tmp_path}/arguments\nreadlink /proc/$$/fd/* >>{tmp_path}/files\nexec {real} "$@"\n'
    )
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    config = control({"cluster.talos.patches": [{"machine": {"env": {"PASSWORD": "hunter2"}}}]})
    arguments = (tmp_path / "arguments").read_text()
    for secret in ("hunter2", config.cluster["token"], config.cluster["ca"]["key"]):
        assert secret not in arguments
    assert all(path.startswith("/dev/fd/") for path in re.findall(r"(?:secrets=|=@|config=)(\S+)", arguments))
    assert "memfd:" in (tmp_path / "files").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"talosctl", "arguments", "files"}
