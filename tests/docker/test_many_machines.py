"""More machines than Pulumi has threads: each registration holds one while its claim runs."""

import pytest

from tests.docker import cluster
from tests.lab import Project

WORK = {"role": "worker", "count": 9, "cpu": 1, "memory": "256Mi", "disk": "20Gi", "firstAddress": "10.219.45.21"}
NINE = {
    "cluster": {"distribution": "none"},
    "docker": {},
    "network": {"subnet": "10.219.45.0/24", "gateway": "10.219.45.1"},
    "pools": {"work": WORK},
}


@pytest.mark.slow
def test_nine_machines_come_up_with_the_parallelism_of_two_cores(docker, tmp_path):
    project = Project(tmp_path, NINE)
    project.pulumi("up", "--yes", "--skip-preview", "--parallel=8", timeout=600)
    assert sorted(cluster.containers()) == [f"dev-work-{number}" for number in range(1, 10)]
    project.assert_no_changes()
    project.destroy()
    cluster.assert_nothing_left()
