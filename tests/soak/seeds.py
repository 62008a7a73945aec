"""`make soak`: seeded random edits of real clusters, with `up` killed and nodes stopped at random moments.

A seed fixes the edits, and each moment as a line of output and a delay. What runs just then depends on the machine.
"""

import random
import subprocess
from contextlib import suppress

import pytest

from kubewright.model.changes import changes
from kubewright.model.load import parse
from kubewright.model.refusals import refusals
from tests.docker import cluster
from tests.edits import random_edit

pytestmark = [pytest.mark.slow, pytest.mark.soak]
EDITS = 2
# kubeadm takes minutes to upgrade a control plane, so only these start with an upgrade ahead. The last takes it back.
OUTDATED = (4, 8, 28)
_COMING = [" creating", " created", ": (joining|starting the cluster)", ": (joined|the API is up)"]
_GOING = [": draining", ": (removed from etcd|Node deleted)", " deleting"]
# What follows a node's name in the output, at each stage of an action.
CUES = {
    "add": _COMING,
    "remove": _GOING,
    "rebuild": [*_GOING, *_COMING, ": rebuilt"],
    "restart": [": draining", ": restarting", ": back in service"],
    "upgrade": [": draining", ": changing", ": back in service"],
    "update": [": labels"],
}


def valid_edit(config, rng):
    before = parse(config, "dev")
    while True:
        after = parse(edited := random_edit(config, rng), "dev")
        if changes(before, after) and not refusals(before, after):
            return edited


def moment(before, config, rng):
    """A pattern in the output, and the seconds after it. By the clock alone, late stages would never be hit."""
    if rng.random() < 0.15:
        return "Updating", rng.uniform(0, 10)
    change = rng.choice(changes(before and parse(before, "dev"), parse(config, "dev")))
    return change.node + rng.choice(CUES[change.action]), rng.choice([0, rng.uniform(0, 2), rng.uniform(0, 10)])


def troubled_up(project, before, rng):
    trouble, victim, more = rng.choice(["kill", "kill", "interrupt", "stop", "stop"]), rng.random(), rng.uniform(0, 25)
    cue, delay = moment(before, project.config, rng)
    print(f"{project.config}\n{trouble} {delay:.1f} s after {cue!r}", flush=True)
    with project.start_up() as run:

        def let_run(seconds):
            with suppress(subprocess.TimeoutExpired):
                assert run.process.wait(seconds) == 0 or trouble == "stop", run.output

        run.wait_for_output(cue, 900)
        let_run(delay)
        if trouble == "stop" and (names := sorted(cluster.docker("ps", "--format={{.Names}}").split())):
            print("stopping", name := names[int(victim * len(names))], flush=True)
            subprocess.run(["docker", "kill", name], capture_output=True)  # the rollout may have been quicker
            let_run(more)
        if trouble == "interrupt":
            run.interrupt()
            with suppress(subprocess.TimeoutExpired):
                run.process.wait(more)  # Pulumi lets a step finish, and people lose patience
        run.kill()
    project.pulumi("cancel", "--yes", check=False)


def assert_as_planned(project):
    pools = project.config["pools"]
    cluster.assert_converged(project, *(range(1, pools[name]["count"] + 1) for name in ("control", "work")))
    project.kubewright("status", "--strict")


@pytest.mark.parametrize("seed", sorted({*range(20), *OUTDATED}))
def test_one_more_up_converges(docker, tmp_path, seed):
    rng = random.Random(seed)
    control, work = rng.choice([1, 3]), rng.choice([1, 2])
    project = cluster.dev(tmp_path, control, work, kubernetesVersion="1.34.0" if seed in OUTDATED else "1.34.3")
    try:
        troubled_up(project, None, rng)
        project.up("--skip-preview", "--refresh")
        with cluster.writing(project):
            for _ in range(EDITS):
                before, project.config = project.config, valid_edit(project.config, rng)
                troubled_up(project, before, rng)
                # Taking an edit back can be refused, as an upgrade can. Then it is finished instead.
                if rng.random() < 0.4:
                    edited, project.config = project.config, before
                    if project.preview("--refresh", check=False).returncode:
                        project.config = edited
                    print("taken back" if project.config is before else "refused to take back", flush=True)
                project.up("--skip-preview", "--refresh")
                assert_as_planned(project)
    finally:
        project.destroy("--refresh")
    cluster.assert_nothing_left()
