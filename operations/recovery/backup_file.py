"""The backup file: a gzipped tar, encrypted with age under a passphrase. docs/recovery.md describes its members."""

import hashlib
import io
import json
import os
import re
import tarfile
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pyrage import DecryptError, passphrase

from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, StoredCluster
from kubewright.model.run import Job
from kubewright.operations.project.files import write_secret
from kubewright.operations.project.stack_state import State, cluster_in, last_job, resources

FORMAT = 1
_AGE = b"age-encryption.org/v1\n"


@dataclass(frozen=True, repr=False)
class Backup:
    taken: datetime
    state: State  # holds the identity and the Plan
    stack_file: bytes | None
    snapshot: bytes | None  # None without Kubernetes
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
    def _urn(self) -> list[str]:
        return list(resources(self.state)[0]["urn"].split("::"))


def local(given: str) -> Path:
    """`Path` would take s3://bucket/x for a file in the folder `s3:`."""
    if url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", given):  # the rest of it may hold a password
        raise KubewrightError(f"{url[0]}...: URLs are not supported; give a local path, and copy the file yourself")
    return Path(given)


def names_folder(given: str) -> bool:
    """Also one that is not there yet. `Path` drops the slash that says so."""
    return os.path.basename(given) in ("", ".", "..") or os.path.isdir(given)


def is_whole(snapshot: bytes) -> bool:
    return len(snapshot) > 32 and hashlib.sha256(memoryview(snapshot)[:-32]).digest() == snapshot[-32:]


def read_snapshot(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be read ({error.strerror}); give an etcd snapshot") from None
    if not is_whole(data):
        raise KubewrightError(f"{path}: is not a whole etcd snapshot; give one from .kubewright/snapshots")
    return data


def write(backup: Backup, path: Path, secret: str) -> None:
    manifest = {"format": FORMAT, "taken": backup.taken.isoformat(), "project": backup.project, "stack": backup.stack}
    members = {
        "manifest.json": json.dumps(manifest | ({"cluster": backup.cluster} if backup.cluster else {})).encode(),
        "state.json": json.dumps(backup.state).encode(),
        "stack.yaml": backup.stack_file,
        "etcd.db": backup.snapshot,
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=3) as tar:
        for name, data in members.items():
            if data is not None:
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode, entry.mtime = len(data), 0o600, int(backup.taken.timestamp())
                tar.addfile(entry, io.BytesIO(data))
    write_secret(path, passphrase.encrypt(archive.getvalue(), secret))


def _decrypted(path: Path, secret: str) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be read ({error.strerror}); give a backup file") from None
    if not data.startswith(_AGE):
        raise KubewrightError(f"{path}: is not a backup; give a file that `kubewright backup` wrote")
    try:
        return bytes(passphrase.decrypt(data, secret))
    except DecryptError as error:
        if "Decryption failed" in str(error):  # of the file's key, which comes before any content
            raise KubewrightError(f"{path}: the passphrase is wrong; give the one that it was made with") from None
        raise KubewrightError(f"{path}: is cut short or damaged ({error}); use another copy") from None


def read(path: Path, secret: str) -> Backup:
    """The whole file is authenticated before any of it is used."""
    archive = io.BytesIO(_decrypted(path, secret))
    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as tar:
            members = {entry.name: file.read() for entry in tar if (file := tar.extractfile(entry))}
        manifest = json.loads(members["manifest.json"])
        if manifest["format"] > FORMAT:
            raise KubewrightError(f"{path}: has format {manifest['format']}, from a newer Kubewright; upgrade")
        taken, state = datetime.fromisoformat(manifest["taken"]), json.loads(members["state.json"])
    except (tarfile.TarError, KeyError, TypeError, ValueError):
        raise KubewrightError(f"{path}: is not a backup; give a file that `kubewright backup` wrote") from None
    return Backup(taken, state, members.get("stack.yaml"), members.get("etcd.db"), manifest.get("cluster"))
