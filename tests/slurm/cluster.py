"""What the scenarios on real Slurm share. They ask Slurm inside the containers, past the product's code."""

import base64
import subprocess
from pathlib import Path

from tests.docker.cluster import containers, docker
from tests.lab import Project, wait_for

EXAMPLE = Path(__file__).parents[2] / "stacks/examples/Pulumi.docker-slurm.yaml"
HEAD, USER = "dev-head-1", "researcher"


def project_in(folder):
    project = Project(folder, EXAMPLE)
    project.set("rollout", {"timeout": 240, "healthTimeout": 60})
    return project


def on(node, script, user="root"):
    done = subprocess.run(
        ["docker", "exec", f"--user={user}", "--workdir=/shared", node, "timeout", "120", "sh", "-ec", script],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"`{script}` on {node}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def slurm(script, user=USER):
    return on(HEAD, script, user)


def states():
    return dict(line.split() for line in slurm("sinfo -hN -o '%N %T'").splitlines())


def submit(script, *options):
    return slurm(f"sbatch --parsable {' '.join(options)} --wrap '{script}'")


def job_state(job):
    return slurm(f"squeue -h --states=all -j {job} -o %T")


def await_job(job, state):
    wait_for(lambda: job_state(job) == state, f"job {job} to be {state}", 120)


def occupy(node):
    """A job that runs on the node until `release`."""
    job = submit("until [ -e release-$SLURM_JOB_ID ]; do sleep 0.2; done", f"-w {node}", "-J busy")
    await_job(job, "RUNNING")
    return job


def release(job):
    slurm(f"touch release-{job}")


def assert_converged(project, *workers, heads=(HEAD,)):
    assert sorted(containers()) == sorted([*heads, *workers])
    assert sorted(states()) == sorted(workers)
    assert not [state for state in states().values() if state not in ("idle", "allocated", "mixed", "completing")]
    project.assert_no_changes()


def assert_key_is_secret(project):
    key = base64.b64decode(docker("exec", HEAD, "base64", "/etc/munge/munge.key"))
    written = project.log + project.state_text() + on(HEAD, "journalctl -q; cat /var/log/kubewright/*")
    assert base64.b64encode(key).decode()[:40] not in written
