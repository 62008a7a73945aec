"""The whole program, with more machines to make than Pulumi has threads. Its steps do nothing."""

import pytest

from tests.lab import Project
from tests.proxmox.bench import LINUX, edited

HANG = 600  # seconds


@pytest.mark.parametrize(
    ("workers", "flags"),
    [pytest.param(1, ["--parallel", "1"], id="one-thread"), pytest.param(39, [], id="40", marks=pytest.mark.slow)],
)
def test_up_ends(pve, tmp_path, workers, flags):
    project = Project(tmp_path / "project", edited(LINUX, {"pools.work.count": workers}), stack="lab")
    pve.connect(project)
    (idle := tmp_path / "idle/kubewright").parent.mkdir()
    idle.write_text("#!/bin/sh\ncat >/dev/null\n")
    idle.chmod(0o755)
    project.env |= {"PATH": f"{idle.parent}:{project.env['PATH']}", "PULUMI_SKIP_CHECKPOINTS": "true"}
    project.pulumi("up", "--yes", "--skip-preview", *flags, timeout=HANG)
    assert [vm.running for vm in pve.vms.values()] == [True] * (workers + 1)
    project.pulumi("preview", "--expect-no-changes", *flags, timeout=HANG)
