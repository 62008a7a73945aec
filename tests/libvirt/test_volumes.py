"""The provider's share in disks and cards that come and go: the whole program, with the rollout's part done here."""

import pytest

from kubewright.model.history import read_history
from kubewright.operations.machines.libvirt import Libvirt
from tests.lab import Project
from tests.libvirt.stacks import config, hypervisor

pytestmark = pytest.mark.slow

NODE = "lab-work-1"


def data_volumes(host):
    return [name.split(".")[3] for name in host.volumes() if name.startswith(NODE) and name.count(".") == 4]


def test_a_volume_comes_and_goes_with_its_disk_and_the_machine_stays(host, image, tmp_path, bridges):
    project = Project(tmp_path / "project", config(host.uri, image, disks={"old": {"size": "1Gi"}}))
    project.set("network.bridge", "br0")
    project.up_without_steps()
    uuid, job = host.virsh("domuuid", NODE), read_history(project.resources()).job

    project.config["pools"]["work"] |= {"disks": {"new": {"size": "1Gi"}}, "nics": [{"bridge": "br1"}]}
    project.config["rollout"] = {"allowDataLoss": [NODE]}
    plan = hypervisor(project.config, job.plan).plan
    libvirt, (node,) = Libvirt(job.model_copy(update={"run": job.run.settled(plan)})), plan.nodes
    host.virsh("destroy", NODE)
    libvirt.restart(node)  # Pulumi deletes the old volume only after the steps
    project.up_without_steps()
    assert libvirt.pending(node).live == ("new disk new",)
    libvirt.update(node)

    project.assert_no_changes(refresh=True)
    assert (host.virsh("domuuid", NODE), data_volumes(host), bool(libvirt.pending(node))) == (uuid, ["new"], False)
    project.destroy()
    assert (host.domains(), len(host.volumes())) == ([], 1)
