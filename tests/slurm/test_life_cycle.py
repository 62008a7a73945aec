"""Real Slurm in containers: edits, failures and upkeep, one after another on one cluster."""

import json

import pytest

from tests.docker.cluster import assert_nothing_left, containers, kill_at
from tests.docker.cluster import docker as engine
from tests.lab import wait_for
from tests.slurm import cluster
from tests.slurm.cluster import HEAD, await_job, job_state, occupy, on, release, slurm, states, submit

pytestmark = pytest.mark.slow
ONE, TWO, BACKUP = "dev-work-1", "dev-work-2", "dev-head-2"


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    made = cluster.project_in(tmp_path_factory.mktemp("slurm"))
    made.set("cluster.slurm.settings", {"MinJobAge": 3600})
    made.up("--skip-preview")
    yield made
    made.destroy()
    assert_nothing_left()


def up(project, **more):
    return project.up("--skip-preview", **more).stdout


def test_a_job_that_outlasts_the_drain_stops_a_resize_and_is_named(project):
    job, before = occupy(ONE), containers()
    project.set("pools.work.cpu", 2)
    project.set("rollout.drainTimeout", 3)
    assert f"job {job} (busy, of researcher) still running" in up(project, check=False)
    assert (containers(), job_state(job), states()) == (before, "RUNNING", {ONE: "allocated", TWO: "idle"})

    project.unset("rollout.drainTimeout")
    slurm(f"scontrol update nodename={TWO} state=drain reason=mine", "root")
    kill_at(project, f"{ONE}: draining")
    release(job)
    up(project)
    assert job_state(job) == "COMPLETED"
    assert slurm("sinfo -hN -o '%c %T'").splitlines() == ["2 idle", "2 drained"]
    assert f"{TWO}: cordoned (mine)" in json.loads(project.kubewright("status", "--json").stdout)["drift"]
    slurm(f"scontrol update nodename={TWO} state=resume", "root")
    project.assert_no_changes()


def test_settings_labels_and_users_change_under_a_running_job(project):
    job, before = occupy(ONE), containers()
    project.set("cluster.slurm.settings.MaxTim", 5)
    assert "unrecognized key: MaxTim" in up(project, check=False)
    project.set("cluster.slurm.settings", {"MinJobAge": 3600, "SchedulerType": "sched/nonsense"})
    assert "has the old one back" in up(project, check=False)
    assert job_state(job) == "RUNNING"

    project.set("cluster.slurm.settings", {"MinJobAge": 3500})
    project.set("cluster.slurm.users.ann", {"uid": 2002})
    project.set(("pools", "work", "nodes", TWO, "labels"), {"rack": "b"})
    up(project)
    assert slurm("srun -C rack=b sh -c 'id -u; hostname'", "ann").split() == ["2002", TWO]
    assert "3500" in slurm("scontrol show config | grep MinJobAge")
    assert (containers(), job_state(job)) == (before, "RUNNING")
    release(job)
    project.assert_no_changes()


def test_every_node_is_rebuilt_and_the_queue_and_the_files_stay(project):
    held, job, before = submit("cat kept", "--hold", "-o read.txt"), occupy(ONE), containers()
    slurm("echo still here >kept")
    urn = next(each["urn"] for each in project.resources() if each["urn"].endswith(f"::{TWO}"))
    assert "refusing to delete its machine" in project.up("--skip-preview", "--replace", urn, check=False).stdout
    assert containers() == before

    project.set("pools.head.generation", 2)
    project.set("pools.work.generation", 2)
    with project.start_up() as run:
        run.wait_for_output(f"{ONE}: draining")
        assert containers()[HEAD] != before[HEAD]
        release(job)
        assert run.wait() == 0, run.output
    assert all(containers()[name][0] != before[name][0] for name in before)
    slurm(f"scontrol release {held}")
    await_job(held, "COMPLETED")
    assert (job_state(job), slurm("cat read.txt")) == ("COMPLETED", "still here")
    cluster.assert_converged(project, ONE, TWO)


def test_upkeep(project):
    held = submit("true", "--hold")
    project.kubewright("stop", "--yes")
    assert engine("ps", "--quiet") == ""
    project.kubewright("start")
    project.kubewright("restart", "head-1", "work-2")
    assert project.kubewright("ssh", "head-1", "squeue", "-h", "-o", "%i").stdout.split() == [held]

    on(HEAD, f"scontrol update nodename={ONE} state=drain reason=forgotten")
    on(ONE, "echo '# by hand' >>/etc/slurm/slurm.conf; systemctl stop slurmd")
    engine("rm", "--force", "--volumes", TWO)
    problems = json.loads(project.kubewright("status", "--json", check=False).stdout)["problems"]
    assert problems == [f"{ONE}: slurmd is not running", f"{TWO}: its machine is gone"]
    project.kubewright("repair", "--yes")
    assert sorted(slurm("srun -N2 hostname").split()) == [ONE, TWO]
    assert "no Kubernetes to wipe" in project.kubewright("reset", "--confirm", "dev", check=False).stdout
    assert "has no kubeconfig" in project.kubewright("kubeconfig", check=False).stdout
    cluster.assert_converged(project, ONE, TWO)


def test_a_backup_controller_takes_over_the_queue(project):
    held = submit("true", "--hold")
    project.set("pools.head.count", 2)
    project.set("cluster.slurm.settings.SlurmctldTimeout", 5)
    up(project)
    cluster.assert_converged(project, ONE, TWO, heads=(HEAD, BACKUP))
    engine("kill", HEAD)
    wait_for(lambda: held in on(BACKUP, "squeue -h -o %i || true").split(), "the backup to take over", 180)
    later = on(BACKUP, "sbatch --parsable --hold --wrap true")

    project.set("pools.head.count", 1)
    project.up("--skip-preview", "--refresh")
    assert (job_state(held), job_state(later)) == ("PENDING", "PENDING")
    cluster.assert_converged(project, ONE, TWO)


def test_a_partition_does_not_go_while_jobs_wait_for_it(project):
    project.set("pools.late", {"role": "worker", "count": 1, "profile": "small", "firstAddress": "10.213.12.31"})
    project.set("cluster.slurm.partitions", {"work": {"Default": "YES"}})
    up(project)
    held = submit("true", "--hold", "-p late")
    project.unset("pools.late")
    assert f"that would cancel job {held} " in up(project, check=False)
    slurm(f"scancel {held}")
    engine("kill", "dev-late-1")  # a dead node goes without a drain
    up(project)
    cluster.assert_converged(project, ONE, TWO)
