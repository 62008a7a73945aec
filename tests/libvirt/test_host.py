"""Findings, ownership and domain settings, on a real libvirtd and without Pulumi."""

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.machines.libvirt import hardware
from tests.libvirt.stacks import IDENTITY, config, define_as_the_provider_would, hypervisor, idle_image

NODE = "lab-work-1"


def problems(sections, blocking=True):
    libvirt = hypervisor(sections)
    return "\n".join(str(found) for found in libvirt.findings(libvirt.plan.nodes) if found.blocking is blocking)


def test_a_sound_stack_has_no_blocking_finding_and_checking_changes_nothing(host, image):
    assert problems(config(host.uri, image)) == ""
    assert host.virsh("pool-list", "--all", "--name") == ""


def test_every_problem_of_a_host_is_reported_in_one_pass(host, tmp_path):
    host.define(NODE)
    other = (
        '<network><name>other</name><dns enable="no"/><ip address="192.0.2.129" netmask="255.255.255.128"/></network>'
    )
    host.virsh("net-define", "/dev/stdin", stdin=other)
    host.virsh("net-start", "other")
    large = idle_image(tmp_path / "large.qcow2", size="5G")
    found = problems(config(host.uri, large, memory="4000Gi", devices=[{"address": "0000:fe:1f.7"}]))

    assert f"local has a machine named {NODE} that is not this cluster's" in found
    assert "192.0.2.0/24 overlaps the network other (192.0.2.128/25)" in found
    assert "pools.work.disk: 2Gi is smaller than the image; make it at least 5Gi" in found
    assert "local has no PCI device 0000:fe:1f.7" in found
    assert f"{NODE} needs 4096000 MiB of memory" in found


def test_a_missing_image_or_bridge_and_a_dead_host_are_named(host, tmp_path):
    sections = config(host.uri, tmp_path / "unbuilt.qcow2")
    sections["network"]["bridge"] = "br-absent"
    assert "unbuilt.qcow2: No such file or directory; build the image" in problems(sections)
    assert "lists no bridge br-absent" in problems(sections, blocking=False)

    sections["libvirt"]["hosts"]["local"] = f"qemu+unix:///system?socket={tmp_path}/none"
    assert problems(sections).startswith("libvirt.hosts.local: failed to connect")


def test_kvm_is_chosen_only_where_the_cpu_can_run_it(host, image):
    with open("/proc/cpuinfo") as cpu:
        capable = {"vmx", "svm"} & set(cpu.read().split())
    offered = "<domain type='kvm'/>" in host.virsh("capabilities")
    chosen = hypervisor(config(host.uri, image)).hosts["local"].domain_type("auto")
    assert chosen == ("kvm" if capable and offered else "qemu")


def test_neither_a_stranger_nor_a_clone_of_ours_is_taken_for_a_node(host, image):
    libvirt = hypervisor(config(host.uri, image))
    (node,) = libvirt.plan.nodes
    assert libvirt.occupant(node) is None
    host.define("clone", IDENTITY.mark(node))
    host.define(NODE, IDENTITY.mark(node)._replace(cluster_id="0" * 12))

    assert libvirt.inventory() == {}
    for action in (libvirt.occupant, libvirt.restart, libvirt.update):
        with pytest.raises(KubewrightError, match="if the state was lost, delete nothing and run `kubewright adopt"):
            action(node)


def test_a_leftover_that_the_plan_dropped_goes_with_its_disks_but_not_with_the_users(host, image, tmp_path):
    define_as_the_provider_would(host, hypervisor(config(host.uri, image)), tmp_path)
    host.virsh("vol-create-as", "kubewright", "mine.raw", "1M")
    host.virsh("attach-disk", NODE, host.virsh("vol-path", "mine.raw", "kubewright"), "vdc", "--config")
    renamed = config(host.uri, image)
    renamed["pools"] = {"other": renamed["pools"]["work"]}
    libvirt = hypervisor(renamed)

    libvirt.remove(libvirt.inventory()[NODE])
    assert host.domains() == []
    assert [name for name in host.volumes() if not name.startswith("kubewright-")] == ["mine.raw"]


def test_devices_and_bandwidth_reach_the_definition(host, image, tmp_path):
    devices = [{"address": "0000:0a:00.1"}]
    limits = {"inbound": "80Mbit", "outbound": "8Mbit"}
    libvirt = hypervisor(config(host.uri, image, devices=devices, bandwidth=limits))
    node = define_as_the_provider_would(host, libvirt, tmp_path)
    domain = host.xml("dumpxml", NODE)
    assert list(hardware.devices_of(domain)) == ["0000:0a:00.1"]
    assert domain.find("devices/interface/bandwidth/inbound").get("average") == "10000"
    assert libvirt.pending(node).live == ()

    libvirt = hypervisor(config(host.uri, image, devices=devices, bandwidth={"outbound": "16Mbit"}, disk="3Gi"))
    (node,) = libvirt.plan.nodes
    assert libvirt.pending(node).live == ("disk 2 -> 3 GiB", "bandwidth 80/8 -> unlimited/16 Mbit/s")
    libvirt.update(node)
    assert libvirt.pending(node).live == ()
    limits = host.xml("dumpxml", NODE).find("devices/interface/bandwidth")
    assert {limit.tag: limit.get("average") for limit in limits} == {"outbound": "2000"}


def test_a_guest_that_ignores_the_power_button_is_left_running(host, image):
    sections = config(host.uri, image, cpu=2)
    sections["rollout"] = {"timeout": 1}
    libvirt = hypervisor(sections)
    (node,) = libvirt.plan.nodes
    host.define(
        NODE,
        IDENTITY.mark(node),
        f'<disk type="file"><driver type="qcow2"/><source file="{image}"/><target dev="vda"/></disk>',
    )
    host.virsh("start", NODE)

    with pytest.raises(KubewrightError, match=rf"waiting for the machine to shut down .* destroy {NODE}"):
        libvirt.restart(node)
    assert host.virsh("domstate", NODE) == "running"
    assert host.xml("dumpxml", NODE, "--inactive").findtext("vcpu") == "1"
