"""Machines without Kubernetes hold data too."""

import pytest

from tests.docker import cluster
from tests.lab import Project

BARE = {
    "cluster": {"distribution": "none"},
    "docker": {},
    "network": {"subnet": "10.219.45.0/24", "gateway": "10.219.45.1"},
    "pools": {
        "work": {"role": "worker", "count": 1, "cpu": 1, "memory": "256Mi", "disk": "20Gi"}
        | {"firstAddress": "10.219.45.21"}
    },
}


@pytest.mark.slow
def test_a_machine_that_is_newer_than_the_backup_is_taken_over_and_never_made_again(docker, tmp_path):
    project = Project(tmp_path, BARE)
    project.up("--skip-preview")
    project.kubewright("backup", "old.backup")
    project.set("pools.work.count", 2)
    project.up("--skip-preview")
    project.lose_state()

    cluster.docker("kill", "dev-work-2")
    assert "dev-work-2: made after the backup, and" in project.kubewright("adopt", "old.backup", check=False).stdout
    cluster.docker("start", "dev-work-2")
    before = cluster.containers()
    project.kubewright("adopt", "old.backup")
    project.up("--skip-preview")
    assert cluster.containers() == before
    project.assert_no_changes()
    project.destroy()
    cluster.assert_nothing_left()
