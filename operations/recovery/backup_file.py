"""The backup file: a gzipped tar, encrypted under a passphrase. docs/recovery.md describes its members.

A snapshot may be gigabytes, so each stage passes through a nameless file.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import IO

from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, StoredCluster
from kubewright.model.run import Job
from kubewright.operations.clients import scratch
from kubewright.operations.project.stack_state import State, cluster_in, last_job, resources
from kubewright.operations.recovery import encryption
from kubewright.operations.recovery.encryption import FORMAT, NOT_A_BACKUP, Unreadable
from kubewright.operations.recovery.places import Local, Place

_CHUNK = 1 << 20
_SNAPSHOT = "etcd.db"


@dataclass(frozen=True, repr=False)
class Backup:
    taken: datetime
    state: State  # holds the identity and the Plan
    stack_file: bytes | None
    snapshot: IO[bytes] | None  # None without Kubernetes
    cluster: str | None = None  # whose snapshot that is, where the stack has several

    @cached_property
    def stored(self) -> StoredCluster:
        return cluster_in(self.state, self.cluster)

    @property
    def history(self) -> History:
        return self.stored.history

    @property
    def job(self) -> Job:
        return last_job(self.history)

    @property
    def stack(self) -> str:
        return self._urn[0].removeprefix("urn:pulumi:")

    @property
    def project(self) -> str:
        return self._urn[1]

    @property
    def owner(self) -> str:
        """Tells this cluster from any other, also from an earlier one of its stack."""
        identity = self.history.job.identity.cluster_id if self.history.job else None
        return hashlib.sha256(json.dumps([self.project, self.stack, identity]).encode()).hexdigest()[:32]

    @property
    def _urn(self) -> list[str]:
        return list(resources(self.state)[0]["urn"].split("::"))


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KubewrightError(
            f"{scratch.place()}: cannot hold the backup while it is worked on ({error.strerror or error}); set TMPDIR "
            "to a folder with room for three times etcd's size"
        ) from None


def is_whole(snapshot: IO[bytes]) -> bool:
    """Whether it ends in the SHA-256 of the rest. Leaves the file at its start."""
    digest, left = hashlib.sha256(), snapshot.seek(0, os.SEEK_END) - 32
    if left <= 0:
        return False
    snapshot.seek(0)
    while chunk := snapshot.read(min(left, _CHUNK)):
        digest.update(chunk)
        left -= len(chunk)
    whole = snapshot.read() == digest.digest()
    snapshot.seek(0)
    return whole


def require_snapshot(backup: Backup) -> None:
    if backup.job.plan.has_kubernetes and not (backup.snapshot and is_whole(backup.snapshot)):
        raise KubewrightError("the backup's etcd snapshot is missing or damaged; use another backup")


def read_snapshot(path: Path) -> IO[bytes]:
    try:
        file: IO[bytes] = path.open("rb")
        if not file.seekable():  # a pipe
            with file as pipe, needing_room():
                shutil.copyfileobj(pipe, file := scratch.nameless(), _CHUNK)
        whole = is_whole(file)
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be read ({error.strerror or error}); give an etcd snapshot") from None
    if not whole:
        file.close()
        raise KubewrightError(f"{path}: is not a whole etcd snapshot; give one from .kubewright/snapshots")
    return file


def write(backup: Backup, place: Place | Path, secret: str) -> None:
    with needing_room(), scratch.nameless() as encrypted:
        with scratch.nameless() as archive:
            _pack(backup, archive)
            archive.seek(0)
            encryption.encrypt(archive, encrypted, secret, backup.owner)
        encrypted.seek(0)
        (Local(place) if isinstance(place, Path) else place).put(encrypted)


def read(place: Place | Path, secret: str) -> Backup:
    """The whole file is authenticated before any of it is used."""
    place = Local(place) if isinstance(place, Path) else place
    if place.is_folder():
        names = sorted(name for name in place.names() if name.endswith(".backup"))
        example = f", such as {place / names[-1]}" if names else ""
        raise KubewrightError(f"{place}: is a folder; give a backup file{example}")
    try:
        with needing_room(), scratch.nameless() as archive:
            with place.open() as encrypted:
                encryption.decrypt(encrypted, archive, secret)
            archive.seek(0)
            return _unpack(archive)
    except Unreadable as why:
        raise KubewrightError(f"{place}: {why}") from None


def _pack(backup: Backup, archive: IO[bytes]) -> None:
    manifest = {"format": FORMAT, "taken": backup.taken.isoformat(), "project": backup.project, "stack": backup.stack}
    members = {
        "manifest.json": json.dumps(manifest | ({"cluster": backup.cluster} if backup.cluster else {})).encode(),
        "state.json": json.dumps(backup.state).encode(),
        "stack.yaml": backup.stack_file,
        _SNAPSHOT: backup.snapshot,
    }
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=3) as tar:
        for name, content in members.items():
            if content is not None:
                file = io.BytesIO(content) if isinstance(content, bytes) else content
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode, entry.mtime = file.seek(0, os.SEEK_END), 0o600, int(backup.taken.timestamp())
                file.seek(0)
                tar.addfile(entry, file)


def _unpack(archive: IO[bytes]) -> Backup:
    members, snapshot = {}, None
    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as tar:
            for entry in tar:
                if (file := tar.extractfile(entry)) and entry.name == _SNAPSHOT:
                    shutil.copyfileobj(file, snapshot := scratch.nameless(), _CHUNK)
                    snapshot.seek(0)
                elif file:
                    members[entry.name] = file.read()
        manifest = json.loads(members["manifest.json"])
        encryption.require_known(manifest["format"])
        taken, state = datetime.fromisoformat(manifest["taken"]), json.loads(members["state.json"])
    except (tarfile.TarError, zlib.error, EOFError, KeyError, TypeError, ValueError):
        raise Unreadable(NOT_A_BACKUP) from None
    return Backup(taken, state, members.get("stack.yaml"), snapshot, manifest.get("cluster"))
