"""Large kubeadm stacks on the Proxmox double, whose VMs run nothing."""

import io
import json
import re
import time
from contextlib import chdir, redirect_stderr, suppress
from functools import cached_property
from pathlib import Path
from statistics import median

from kubewright.model.history import read_history
from kubewright.model.run import Credentials
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.steps import bootstrap, healthy, join, prepare, retire, rollout
from tests.bench.containers import EMPTY, timed
from tests.lab import Project
from tests.lab.processes import session
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import TOKEN, Pve
from tests.steps.world import Box, InMemory, World


def _mebibytes(pids):
    total = 0
    for pid in pids:
        with suppress(OSError, TypeError):  # it has just ended
            total += int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return total / 1024


def _preview(project):
    start, peak = time.monotonic(), 0
    with project.start("pulumi", "--non-interactive", "preview", "--expect-no-changes") as run:
        while run.running:
            peak = max(peak, _mebibytes(session(run.process.pid)))
            time.sleep(0.1)
        assert run.wait() == 0, run.output
    return time.monotonic() - start, peak


class _OnTheDouble(InMemory):
    @cached_property
    def hypervisor(self):
        return hypervisor_for(self.job)


def _steps(project):
    """Seconds that the last run's steps take, with the real Proxmox client, and Kubernetes in memory."""
    job, world = read_history(project.resources()).job, World()
    job = job.model_copy(update={"credentials": Credentials(proxmox_token=TOKEN)})
    world.plan = job.plan
    for node in job.plan.nodes:
        world.boxes[node.name] = Box(node, node.memory_mib)
        InMemory(job, world).distribution.bootstrap(node, None)
    with chdir(project.folder), redirect_stderr(io.StringIO()):
        steps = (prepare.prepare, bootstrap.bootstrap, rollout.rollout, join.join, retire.retire, healthy.healthy)
        seconds = sum(timed(step, _OnTheDouble(job, world)) for step in steps)
    assert all(node.labels.items() <= world.nodes[node.name]["metadata"]["labels"].items() for node in job.plan.nodes)
    return seconds


def figures(folder, nodes, rounds):
    empty = Project(folder / "empty", {}, program=EMPTY)
    empty.up()
    with Pve(folder / "pve") as pve:
        config = edited(LINUX, {"pools.work.count": nodes - 1})
        project = Project(folder / "project", config, stack="lab")
        pve.connect(project)
        project.up_without_steps()
        previews = zip(*((*_preview(project), _preview(empty)[0]) for _ in range(rounds)), strict=True)
        found = dict(zip(("preview", "memory", "empty preview"), map(median, previews), strict=True))
        project.set("pools.work.labels", {"tier": "gold"})
        found["label"] = timed(project.up_without_steps, True) + _steps(project)
        project.assert_no_changes()
        state = json.loads(project.pulumi("stack", "export").stdout)
    return found | {"state": len(json.dumps(state)) / 2**20}
