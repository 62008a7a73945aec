"""kubeadm on the Proxmox double. Each VM is a container that the real cloud-init sets up from the VM's seed."""

import pytest

from tests.docker import cluster
from tests.lab import Project
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import SECRET, Pve
from tests.proxmox.linux import LinuxGuest, spare_the_hosts_conntrack


@pytest.fixture(scope="module")
def pve(docker, tmp_path_factory):
    with Pve(tmp_path_factory.mktemp("pve"), LinuxGuest, ["192.0.2.1/24"]) as double:
        yield double


@pytest.fixture(scope="module")
def project(pve, tmp_path_factory):
    edits = {"cluster.image.preinstalled": True, "cluster.cloudInit": {"timezone": "Etc/UTC"}, "pools.work.count": 1}
    project = Project(tmp_path_factory.mktemp("lab"), edited(LINUX, edits | {"rollout.timeout": 240}), stack="lab")
    pve.connect(project)
    return project


def first_up(project):
    with project.start_up() as run:
        run.wait_for_output("the API is up")
        spare_the_hosts_conntrack("lab-control-1")
        assert run.wait() == 0, run.output


def assert_ready(project):
    ready = {name: cluster.is_ready(node) for name, node in cluster.nodes(project).items()}
    assert ready == {"lab-control-1": True, "lab-work-1": True}


@pytest.mark.slow
def test_up_gives_a_real_cluster_that_runs_a_pod(pve, project):
    first_up(project)
    assert_ready(project)
    cluster.deploy(project, "web")
    assert cluster.nodes(project)["lab-work-1"]["spec"]["providerID"] == "proxmox://lab/821"
    pve.attach_csi_disk("lab-work-1")
    project.assert_no_changes(refresh=True)
    cluster.assert_no_secrets(project)
    assert SECRET not in project.log + project.state_text()


@pytest.mark.slow
def test_more_memory_restarts_only_that_node(pve, project):
    since = len(pve.timeline)
    project.set("pools.work.memory", "6Gi")
    project.up("--skip-preview")
    assert {event.name for event in pve.timeline[since:]} == {"lab-work-1"}
    assert pve.vm("lab-work-1").config["memory"] == "6144"
    assert_ready(project)
    project.assert_no_changes(refresh=True)


@pytest.mark.slow
def test_with_the_cluster_down_preview_is_empty_and_destroy_leaves_only_images(pve, project):
    for name in ("lab-control-1", "lab-work-1"):
        pve.power_off(name)
    project.assert_no_changes()
    project.destroy()
    assert pve.vms == {}
    assert [volume for volume in pve.volumes() if "vm-9999-pvc" not in volume] == pve.volumes("import")


@pytest.mark.slow
def test_a_second_up_downloads_nothing(pve, project):
    downloads = list(pve.downloads)
    first_up(project)
    assert downloads and pve.downloads == downloads
    assert_ready(project)
    project.assert_no_changes()
