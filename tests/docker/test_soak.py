"""`make soak`: seeded random edits of real clusters, with `up` killed and nodes stopped at random moments.

A seed fixes the edits and the moments. What is running at such a moment depends on the machine.
"""

import random
import subprocess
from contextlib import suppress

import pytest

from kubewright.model.load import parse
from kubewright.model.refusals import refusals
from tests.docker import cluster
from tests.edits import random_edit

pytestmark = [pytest.mark.slow, pytest.mark.soak]
EDITS = 2


def valid_edit(config, rng):
    before = parse(config, "dev")
    while True:
        after = parse(edited := random_edit(config, rng), "dev")
        if after != before and not refusals(before, after):
            return edited


def troubled_up(project, rng):
    """Returns what was done to it."""
    trouble, moment, victim = rng.choice(["kill", "kill", "interrupt", "stop"]), rng.uniform(2, 20), rng.random()
    with project.start_up() as run:
        with suppress(subprocess.TimeoutExpired):
            run.process.wait(moment)
        if trouble == "stop":
            names = sorted(cluster.docker("ps", "--format={{.Names}}").split())
            if names:
                trouble += f" {(name := names[int(victim * len(names))])}"
                subprocess.run(["docker", "kill", name], capture_output=True)  # the rollout may have been quicker
            with suppress(subprocess.TimeoutExpired):
                run.process.wait(5)
        if trouble == "interrupt":
            run.interrupt()
            run.wait()
        run.kill()
    project.pulumi("cancel", "--yes", check=False)
    return f"{trouble} at {moment:.1f} s"


def assert_as_planned(project):
    pools = project.config["pools"]
    cluster.assert_converged(project, *(range(1, pools[name]["count"] + 1) for name in ("control", "work")))
    project.kubewright("status", "--strict")


@pytest.mark.parametrize("seed", range(20))
def test_one_more_up_converges(docker, tmp_path, seed):
    rng = random.Random(seed)
    project = cluster.dev(tmp_path, control=rng.choice([1, 3]), work=rng.choice([1, 2]))
    try:
        print("creation:", troubled_up(project, rng))
        project.up("--skip-preview", "--refresh")
        with cluster.writing(project):
            for _ in range(EDITS):
                before, project.config = project.config, valid_edit(project.config, rng)
                print(project.config["pools"], troubled_up(project, rng))
                choices = [project.config, before] if rng.random() < 0.6 else [before, project.config]
                # Taking an edit back can be refused, as a second rebuild of a node can. Then it is finished instead.
                project.config = choices[0]
                if project.preview("--refresh", check=False).returncode:
                    project.config = choices[1]
                project.up("--skip-preview", "--refresh")
                assert_as_planned(project)
    finally:
        project.destroy("--refresh")
    cluster.assert_nothing_left()
