"""The soak on real kubeadm clusters in containers."""

import subprocess
from contextlib import closing, contextmanager
from functools import partial

import pytest

from tests.docker import cluster
from tests.lab.dockerd import clean
from tests.soak.seeds import Soak

pytestmark = [pytest.mark.slow, pytest.mark.soak]


class Site:
    def __init__(self, project):
        self.project, self.writing = project, partial(cluster.writing, project)

    def running(self):
        return cluster.docker("ps", "--format={{.Names}}").split()

    def cut_power(self, name):
        subprocess.run(["docker", "kill", name], capture_output=True)  # the rollout may have been quicker

    def delete(self, name):
        subprocess.run(["docker", "rm", "--force", name], capture_output=True)

    def assert_members(self, control_planes, workers):
        cluster.assert_members(self.project, control_planes, workers)
        config = self.project.config
        for name, node in cluster.nodes(self.project).items():
            pool = config["pools"][name.split("-")[1] if "-" in name else "own"]
            [patch] = pool.get("kubeadm", {}).get("patches") or [{"maxPods": 110}]
            assert node["status"]["capacity"]["pods"] == str(patch["maxPods"])
            assert node["status"]["nodeInfo"]["kubeletVersion"] == f"v{config['cluster']['kubernetesVersion']}"
            assert node["metadata"]["labels"].get("tier") == pool.get("labels", {}).get("tier")

    def destroy(self):
        cluster.assert_no_secrets(self.project)
        self.project.destroy("--refresh")
        cluster.assert_nothing_left()


@pytest.fixture(scope="module")
def soak(docker, tmp_path_factory):
    @contextmanager
    def make(version, rng):
        yield Site(cluster.dev(tmp_path_factory.mktemp("dev"), rng.choice([1, 3]), 1, kubernetesVersion=version))
        clean()

    with closing(Soak(make)) as soak:
        yield soak


@pytest.mark.parametrize("seed", range(50))
def test_kubeadm_converges(soak, seed):
    soak.play(seed)
