"""A lost state, with the whole program and a real libvirtd. The guests boot nothing, so the steps are skipped."""

import pytest

from tests.lab import Project
from tests.libvirt.stacks import config

pytestmark = pytest.mark.slow


def test_adoption_takes_the_backups_machines_as_they_run_and_refuses_newer_ones(host, image, tmp_path):
    project = Project(tmp_path / "project", config(host.uri, image, disks={"data": {"size": "1Gi"}}))
    project.up_without_steps()
    project.kubewright("backup", "first.backup")
    before = host.virsh("domid", "lab-work-1"), host.volumes()

    project.lose_state()
    said = project.up("--skip-preview", check=False).stdout
    assert "lab-work-1 on local: made by Kubewright" in said
    assert "kubewright adopt" in said
    assert "remove it" not in said
    assert "choose another subnet" not in said
    assert "The preview is empty" in project.kubewright("adopt", "first.backup").stdout
    project.assert_no_changes(refresh=True)
    assert (host.virsh("domid", "lab-work-1"), host.volumes()) == before

    project.set("pools.work.count", 2)
    project.up_without_steps()
    project.lose_state()
    refused = project.kubewright("adopt", "first.backup", check=False)
    assert refused.returncode == 1
    assert "lab-work-2: made after the backup" in refused.stdout

    host.virsh("destroy", "lab-work-2")
    host.virsh("undefine", "lab-work-2", "--remove-all-storage")
    assert "has changed since the backup" in project.kubewright("adopt", "first.backup").stdout
    project.up_without_steps()
    assert sorted(host.domains()) == ["lab-work-1", "lab-work-2"]
    assert host.virsh("domid", "lab-work-1") == before[0]
    project.assert_no_changes()
