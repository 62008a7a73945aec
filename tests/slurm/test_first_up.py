"""Real Slurm in containers: the short form of its life cycle."""

from tests.docker.cluster import assert_nothing_left
from tests.slurm import cluster
from tests.slurm.cluster import USER, await_job, job_state, slurm, submit

ONE, TWO, THREE = (f"dev-work-{number}" for number in (1, 2, 3))


def test_a_cluster_runs_jobs_grows_and_shrinks_under_one(docker, tmp_path):
    project = cluster.project_in(tmp_path)
    project.up("--skip-preview")
    cluster.assert_converged(project, ONE, TWO)
    assert sorted(slurm("srun -N2 sh -c 'echo $(id -un)@$(hostname)'").split()) == [f"{USER}@{ONE}", f"{USER}@{TWO}"]

    staying, _ = cluster.occupy(ONE), cluster.occupy(TWO)
    queued = submit("hostname", "-o queued.txt")
    assert job_state(queued) == "PENDING"
    project.set("pools.work.count", 3)
    project.up("--skip-preview")
    await_job(queued, "COMPLETED")  # so it outlived the controller's restart
    assert slurm("cat queued.txt") == THREE
    cluster.assert_converged(project, ONE, TWO, THREE)

    leaving = cluster.occupy(THREE)
    project.set("pools.work.count", 2)
    with project.start_up() as run:
        run.wait_for_output(f"{THREE}: draining")
        assert (cluster.states()[THREE], job_state(leaving)) == ("draining", "RUNNING")
        cluster.release(leaving)
        assert run.wait() == 0, run.output
    assert (job_state(leaving), job_state(staying)) == ("COMPLETED", "RUNNING")
    cluster.assert_converged(project, ONE, TWO)

    cluster.assert_key_is_secret(project)
    project.destroy()
    assert_nothing_left()
