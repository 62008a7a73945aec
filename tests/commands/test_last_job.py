"""What commands make of the last run's migration."""

from datetime import date
from types import SimpleNamespace

import pytest

from kubewright.model.history import History, StoredMachine
from kubewright.model.intent import decide
from kubewright.model.run import Job
from kubewright.operations.machines.proxmox.vms import destination, dropped_by
from kubewright.operations.project.stack_state import last_job
from tests.model.samples import KUBEADM, plan
from tests.proxmox.bench import IDENTITY

NODE = "lab-work-1"


def after_up(past, edits, finished=True):
    run = decide(plan(KUBEADM | edits, past.standing), past, date(2030, 1, 1)).run
    return History(
        intent=run,
        completed=run if finished else past.completed,
        job=Job(run=run, identity=IDENTITY),
        established=True,
        machines={node.name: StoredMachine(IDENTITY.mark(node), True) for node in run.plan.nodes},
    )


def pinned(host):
    return {f"pools.work.nodes.{NODE}.host": host}


@pytest.mark.parametrize("host", ["pve1", "pve3"])
def test_a_vm_that_ha_moved_after_its_migration_stays_there(host):
    job = last_job(after_up(after_up(History(), pinned("pve1")), pinned("pve2")))
    node = job.plan.node(NODE)
    assert destination(job.plan, node, SimpleNamespace(host=host), dropped_by(job.run, node)) == host


@pytest.mark.parametrize(("more", "finished"), [({}, False), ({"rollout.hold": ["lab-work-2"]}, True)])
def test_what_a_run_may_have_left_undone_is_still_due(more, finished):
    job = last_job(after_up(after_up(History(), pinned("pve1")), pinned("pve2") | more, finished))
    assert job.run.dropped == {NODE: ("host:pve1",)}
