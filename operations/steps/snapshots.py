"""etcd snapshots on the operator's machine."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from kubewright.operations.reporting.progress import NotYet, say, wait
from kubewright.operations.steps.live import Live

RESTORE_VARIABLE = "KUBEWRIGHT_RESTORE_SNAPSHOT"  # how `kubewright restore` tells the bootstrap step of its file
_FOLDER = Path(".kubewright/snapshots")
_KEPT = 3


def write_snapshot(live: Live, file: IO[bytes]) -> None:
    def saved() -> None:
        voters = [member for member in live.etcd.members() if not member.learner]
        ailing = live.etcd.ailments(voters)
        if not (source := next((member for member in voters if member not in ailing), None)):
            raise NotYet("no member is healthy")
        file.truncate(file.seek(0))  # an earlier try may have broken off
        live.etcd.snapshot(source, file)

    wait("etcd", "a snapshot", saved, live.limits.health_timeout, interval=2)


def save_snapshot(live: Live, path: Path) -> None:
    partial = path.with_suffix(".partial")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        write_snapshot(live, file)
    partial.replace(path)


def keep_snapshot(live: Live) -> None:
    folder = _FOLDER / f"{live.plan.name}-{live.job.identity.cluster_id}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (_FOLDER / ".gitignore").write_text("*\n")
    for partial in folder.glob("*.partial"):
        partial.unlink()
    path = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
    save_snapshot(live, path)
    for old in sorted(folder.glob("*.db"))[:-_KEPT]:
        old.unlink()
    say("etcd", f"snapshot saved as {path}")
