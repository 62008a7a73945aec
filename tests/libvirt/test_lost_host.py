"""A host that is gone, with the whole program and two real libvirtds. The guests boot nothing, so no step runs."""

import socketserver
import threading
from contextlib import contextmanager

import pytest

from kubewright.model.history import read_history
from kubewright.operations.machines.libvirt import Libvirt
from tests.lab import Project
from tests.libvirt.daemon import Libvirtd
from tests.libvirt.stacks import config

pytestmark = pytest.mark.slow


@contextmanager
def lost(host):
    """Its socket hangs up on each caller, and counts them."""
    calls, aside = [], host.socket.rename(host.socket.with_name("aside"))
    with socketserver.UnixStreamServer(str(host.socket), lambda *_: calls.append(1)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield calls
        finally:
            server.shutdown()
            aside.replace(host.socket)


@pytest.fixture
def second(bridges, tmp_path):
    with Libvirtd(tmp_path / "second") as daemon:
        yield daemon


@pytest.fixture
def project(host, second, image, tmp_path):
    project = Project(tmp_path / "project", config(host.uri, image, count=2, disks={"data": {"size": "1Gi"}}))
    project.set("libvirt.hosts", {"one": host.uri, "two": second.uri})
    project.set("network.bridge", "br0")
    project.up_without_steps()
    assert second.domains() == ["lab-work-2"]
    project.set("libvirt.lostHosts", ["two"])
    project.set("rollout.allowDataLoss", ["lab-work-2"])
    return project


def test_its_node_is_made_elsewhere_with_no_call_to_it_and_its_leftovers_are_found(project, host, second):
    staying = host.virsh("domid", "lab-work-1")
    with lost(second) as calls:
        project.preview()
        project.up_without_steps()
        job = read_history(project.resources()).job
        libvirt = Libvirt(job)
        assert {name: it.host for name, it in libvirt.inventory().items()} == dict.fromkeys(host.domains(), "one")
        assert (host.domains(), host.virsh("domid", "lab-work-1")) == (["lab-work-1", "lab-work-2"], staying)
        assert not [finding for finding in libvirt.findings([]) if finding.blocking]
        project.assert_no_changes(refresh=True)
        assert not calls
        assert libvirt.remains() == []

    machine, volumes = map(str, libvirt.remains())
    assert "two still has an old machine lab-work-2, which runs" in machine
    assert volumes.count("lab-work-2.") == 3
    back = job.plan.model_copy(update={"lost_hosts": ()})
    libvirt = Libvirt(job.model_copy(update={"run": job.run.settled(back)}))
    assert [str(finding) for finding in libvirt.findings([]) if finding.blocking] == [machine]
    assert libvirt.inventory()["lab-work-2"].host == "one"

    with lost(second) as calls:
        project.destroy()
    assert (calls, host.domains(), len(host.volumes())) == ([], [], 1)


@pytest.mark.parametrize("with_program", [True, False], ids=["refresh", "state-delete"])
def test_a_stack_is_destroyed_without_rebuilding_that_node_first(project, host, second, with_program):
    with lost(second) as calls:
        if with_program:
            project.pulumi("refresh", "--yes", "--skip-preview", "--run-program")
        else:
            (provider,) = (each["urn"] for each in project.resources() if each["urn"].endswith("libvirt::lab-two"))
            project.pulumi("state", "delete", "--yes", "--target-dependents", provider)
        project.destroy()
    assert (calls, host.domains(), len(host.volumes())) == ([], [], 1)
