"""Previews of large stacks on the Proxmox double."""

import re
import time
from contextlib import suppress
from pathlib import Path

from tests.lab import Project
from tests.lab.processes import session
from tests.proxmox.bench import LINUX, edited
from tests.proxmox.double import Pve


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


def previews(folder, nodes, rounds):
    """Seconds and peak MiB of each."""
    with Pve(folder / "pve") as pve:
        project = Project(folder / "project", edited(LINUX, {"pools.work.count": nodes - 1}), stack="lab")
        pve.connect(project)
        project.up_without_steps()
        return [_preview(project) for _ in range(rounds)]
