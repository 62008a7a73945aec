"""Real Pulumi and a real libvirtd, with guests that boot nothing."""

import json
import subprocess

import pytest

from tests.lab import Project, wait_for
from tests.libvirt.daemon import Libvirtd
from tests.libvirt.stacks import MACHINES_ONLY, config, hypervisor, idle_image

GIB = 2**30
NODE = "lab-work-1"


def machines(folder, sections):
    return Project(folder / "project", sections, program=MACHINES_ONLY)


def up(project, *flags, check=True):
    return project.up("--skip-preview", *flags, check=check)


def disks(host, name=NODE):
    return {disk.find("target").get("dev"): disk for disk in host.xml("dumpxml", name).iterfind("devices/disk")}


def base_of(host, name=NODE):
    return disks(host, name)["vda"].find("backingStore/source").get("file").rpartition("/")[2]


def capacity(host, target):
    return int(host.virsh("domblkinfo", NODE, target).split()[1])


def node_and_hypervisor(project):
    libvirt = hypervisor(project.config)
    return libvirt.plan.node(NODE), libvirt


def write_to(volume):
    """Wipes the boot sector."""
    without_base = {"driver": "qcow2", "backing": None, "file": {"driver": "file", "filename": str(volume)}}
    subprocess.run(["qemu-io", "-c", "write 0 512", f"json:{json.dumps(without_base)}"], check=True)


def test_a_machine_is_resized_in_place_and_replaced_only_for_a_new_mark(host, image, tmp_path):
    project = machines(tmp_path, config(host.uri, image, disks={"data": {"size": "1Gi"}}))
    project.up()
    node, libvirt = node_and_hypervisor(project)
    domain, first_base = host.xml("dumpxml", NODE), base_of(host)

    assert domain.findtext("description") == str(libvirt.job.identity.mark(node))
    assert {disk.get("type") for disk in disks(host).values()} == {"file"}  # what AppArmor's helper can resolve
    assert disks(host)["vdb"].findtext("serial") == "data"
    (network,) = (host.xml("net-dumpxml", name) for name in host.networks())
    assert [ip.get("address") for ip in network.iterfind("ip")] == ["192.0.2.254"]
    assert network.find("ip/dhcp") is None
    assert not libvirt.pending(node)
    assert list(libvirt.inventory()) == [NODE]
    wait_for(lambda: "idle guest" in libvirt.console(node), "the console log")
    assert "PRIVATE KEY" not in project.state_text() + project.log
    assert str(image) not in project.pulumi("stack", "export").stdout

    project.config["pools"]["work"] |= {"cpu": 2, "memory": "640Mi", "disk": "3Gi"}
    project.set("pools.work.disks.data.size", "2Gi")
    project.set("cluster.cloudInit", {"timezone": "UTC"})
    idle_image(image, "rebuilt")
    node, libvirt = node_and_hypervisor(project)
    pending = libvirt.pending(node)
    assert pending.live == ("disk 2 -> 3 GiB", "disk data 1 -> 2 GiB")
    assert pending.disruptive == ("cpu 1 -> 2", "memory 512 -> 640 MiB")
    libvirt.update(node)
    assert (capacity(host, "vda"), capacity(host, "vdb")) == (3 * GIB, 2 * GIB)
    assert libvirt.pending(node).live == ()
    assert host.xml("dumpxml", NODE).get("id") == domain.get("id")  # it has not restarted

    host.virsh("destroy", NODE)  # as a restart that was killed half-way leaves it
    assert "powered off" in libvirt.pending(node).disruptive
    libvirt.restart(node)
    assert not libvirt.pending(node)
    assert host.xml("dumpxml", NODE).findtext("vcpu") == "2"
    up(project, "--refresh", "--expect-no-changes")
    assert base_of(host) == first_base

    old_volumes = set(host.volumes()) - {first_base}
    project.set(("pools", "work", "nodes", NODE, "generation"), 2)
    up(project)
    node, libvirt = node_and_hypervisor(project)
    assert host.xml("dumpxml", NODE).findtext("uuid") != domain.findtext("uuid")
    assert not old_volumes & set(host.volumes())
    assert not libvirt.pending(node)  # the new machine has today's sizes, not the ignored ones
    second_base = base_of(host)
    assert second_base != first_base
    project.assert_no_changes()

    project.destroy()
    assert (host.domains(), host.networks(), host.volumes()) == ([], [], sorted([first_base, second_base]))


@pytest.mark.slow
def test_a_create_that_fails_or_meets_a_stale_volume_is_finished_by_the_next_up(host, image, tmp_path):
    project = machines(tmp_path, config(host.uri, image))
    project.set("network.bridge", "br-lab")
    node, libvirt = node_and_hypervisor(project)
    libvirt.fetch_image(node)
    boot = f"{NODE}.{libvirt.cluster_id}.{node.birth}.qcow2"
    host.virsh("vol-create-as", "kubewright", boot, "1G", "--format", "qcow2")
    write_to(host.pool_folder / boot)

    assert f"the volume {boot} holds data but is not in the stack's state" in up(project, check=False).stdout
    assert host.domains() == []

    host.virsh("vol-delete", boot, "kubewright")
    host.virsh("vol-create-as", "kubewright", boot, "1G", "--format", "qcow2")
    assert "br-lab" in up(project, check=False).stdout  # there is no such bridge yet
    assert host.virsh("domstate", NODE) == "shut off"
    (seed,) = host.pool_folder.glob("*.iso")
    assert b"PRIVATE KEY" not in seed.read_bytes()
    write_to(host.pool_folder / boot)

    subprocess.run(["ip", "link", "add", "br-lab", "up", "type", "bridge"], check=True)
    try:
        up(project)
        assert capacity(host, "vda") == 2 * GIB
        assert b"PRIVATE KEY" in seed.read_bytes()
        wait_for(lambda: "idle guest" in libvirt.console(node), "a boot from a blank disk over the base")
        assert host.networks() == []
        project.assert_no_changes()
    finally:
        subprocess.run(["ip", "link", "delete", "br-lab"], check=True)


@pytest.mark.slow
def test_a_provider_that_fails_over_the_first_boot_data_leaves_no_key_in_the_temporary_folder(host, image, tmp_path):
    project = machines(tmp_path, config(host.uri, image))
    (failing := tmp_path / "bin/mkisofs").parent.mkdir()
    failing.symlink_to("/bin/false")
    (temporary := tmp_path / "tmp").mkdir()
    project.env |= {"PATH": f"{failing.parent}:{project.env['PATH']}", "TMPDIR": str(temporary)}
    assert up(project, check=False).returncode
    assert [path.read_text() for path in temporary.glob("cloudinit*/user-data")] == ["#cloud-config\n"]


@pytest.mark.slow
def test_a_refresh_notices_a_stopped_machine_and_a_deleted_one(host, image, tmp_path):
    project = machines(tmp_path, config(host.uri, image, count=2, disks={"data": {"size": "1Gi"}}))
    up(project)
    before = project.outputs()["incarnations"]
    host.virsh("destroy", NODE)
    host.virsh("destroy", "lab-work-2")
    host.virsh("undefine", "lab-work-2", "--remove-all-storage")

    up(project, "--refresh")
    after = project.outputs()["incarnations"]
    assert host.virsh("list", "--name").split() in ([NODE, "lab-work-2"], ["lab-work-2", NODE])
    assert (after[NODE] == before[NODE], after["lab-work-2"] == before["lab-work-2"]) == (True, False)
    project.assert_no_changes(refresh=True)

    project.set("pools.work.count", 1)
    up(project)
    assert host.domains() == [NODE]
    assert not [name for name in host.volumes() if name.startswith("lab-work-2")]
    project.assert_no_changes()


@pytest.mark.slow
def test_a_dual_stack_network_with_its_own_mtu_previews_as_empty(host, image, tmp_path):
    project = machines(tmp_path, config(host.uri, image, firstAddress6="2001:db8::21"))
    project.config["network"] |= {"subnet6": "2001:db8::/64", "gateway6": "2001:db8::fe", "mtu": 1400}
    up(project)

    (name,) = host.networks()
    assert [ip.get("address") for ip in host.xml("net-dumpxml", name).iterfind("ip")] == ["192.0.2.254", "2001:db8::fe"]
    card = host.xml("dumpxml", NODE).find("devices/interface")
    assert (card.find("source").get("network"), card.find("mtu").get("size")) == (name, "1400")
    project.assert_no_changes(refresh=True)


@pytest.mark.slow
def test_nodes_spread_over_two_hosts_and_a_new_uri_replaces_none(host, image, tmp_path):
    subprocess.run(["ip", "link", "add", "br-both", "up", "type", "bridge"], check=True)
    with Libvirtd(tmp_path / "second") as second:
        project = machines(tmp_path, config(host.uri, image, count=2))
        project.set("libvirt.hosts", {"one": host.uri, "two": second.uri})
        project.set("network.bridge", "br-both")
        up(project)
        assert (len(host.domains()), len(second.domains())) == (1, 1)
        assert {machine.host for machine in hypervisor(project.config).inventory().values()} == {"one", "two"}
        before = project.outputs()["incarnations"]

        project.set("libvirt.hosts.two", second.uri + "&name=qemu:///system")
        up(project)
        assert project.outputs()["incarnations"] == before
        project.assert_no_changes(refresh=True)
        project.destroy()
        assert len(host.volumes()) == 1
        assert host.volumes() == second.volumes()
    subprocess.run(["ip", "link", "delete", "br-both"], check=True)
