"""The sweep API and its Hydra example, on real clusters."""

import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from omegaconf import OmegaConf

from kubewright.stacks.sweep import throwaway
from kubewright.tools.setup import cache
from tests.docker import cluster

EXPERIMENT = Path(__file__).parents[2] / "stacks/examples/hydra/experiment.py"
BARE = {
    "cluster": {"distribution": "none"},
    "docker": {},
    "pools": {"work": {"role": "worker", "count": 2, "cpu": 1, "memory": "512Mi", "disk": "5Gi"}},
}


@pytest.fixture(autouse=True)
def nothing_left(docker):
    before = set(cache.root().glob("sweeps/*"))
    yield
    cluster.assert_nothing_left()
    assert set(cache.root().glob("sweeps/*")) == before


def hydra(folder, *arguments):
    command = [sys.executable, EXPERIMENT, "--multirun", "hydra.sweep.dir=runs", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_bare_clusters_run_side_by_side_answer_ansible_and_go_when_the_block_raises(tmp_path):
    both_up, seen = Barrier(2, timeout=300), {}

    def experiment(number):
        with throwaway(BARE) as machines:
            both_up.wait()
            (folder := tmp_path / str(number)).mkdir()
            names = cluster.pinged(machines.kubewright("inventory"), folder, "pool_work")
            assert names == [node["name"] for node in machines.nodes]
            seen.update({name: machines.kubewright("ssh", name, "hostname").strip() for name in names})
            preview = ["pulumi", "preview", "--expect-no-changes"]
            subprocess.run(preview, cwd=machines.folder, env=machines.env, check=True, capture_output=True)
            both_up.wait()
            raise LookupError

    with ThreadPoolExecutor() as pool:
        for outcome in [pool.submit(experiment, number) for number in (1, 2)]:
            with pytest.raises(LookupError):
                outcome.result()
    assert len(seen) == 4
    assert list(seen) == list(seen.values())


@pytest.mark.slow
def test_the_hydra_example_sweeps_two_sizes_and_gets_the_same_results_from_both_schedulers(tmp_path):
    done = hydra(tmp_path, "scheduler=slurm,kubernetes", "workers=1,2")
    assert done.returncode == 0, done.stdout + done.stderr
    digest = hashlib.sha256("".join(f"{number}\n" for number in range(1, 101)).encode()).hexdigest()[:8]
    expected = [f"task 0 of 1: {digest}\n", f"task 0 of 2: {digest}\ntask 1 of 2: {digest}\n"]
    assert [(tmp_path / f"runs/{job}/job.txt").read_text() for job in range(4)] == expected * 2
    assert [(tmp_path / f"runs/{job}/result.txt").read_text().count(" Ready ") for job in (2, 3)] == [2, 3]


@pytest.mark.slow
def test_the_hydra_example_cleans_up_after_an_experiment_that_raises(tmp_path):
    done = hydra(tmp_path, "workers=0", "command=[get,nonsense]")
    assert done.returncode != 0
    assert 'resource type "nonsense"' in done.stderr


@pytest.mark.slow
def test_a_supplied_authority_becomes_the_clusters(tmp_path):
    made = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=kubernetes", "-days", "3650"]
    subprocess.run([*made, "-keyout", "ca.key", "-out", "ca.crt"], cwd=tmp_path, check=True, capture_output=True)
    config = OmegaConf.load(EXPERIMENT.with_name("config.yaml"))
    config.workers = 0
    config.stack.identity = {name: (tmp_path / name).read_text() for name in ("ca.crt", "ca.key")}
    with throwaway(config.stack) as running:
        trusted = running.kubectl("get", "configmap/kube-root-ca.crt", "-o", r"jsonpath={.data.ca\.crt}")
        assert trusted == (tmp_path / "ca.crt").read_text()
        assert not [path for path in running.folder.rglob("*.[jy]*") if "PRIVATE KEY" in path.read_text()]
        running.kubewright("status", "--strict")
