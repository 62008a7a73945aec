"""The backup file: a gzipped tar, encrypted with age under a passphrase. docs/recovery.md describes its members."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pyrage import DecryptError, passphrase

from kubewright.model.errors import KubewrightError
from kubewright.model.history import History, read_history
from kubewright.model.run import Job
from kubewright.operations.kit.files import write_secret
from kubewright.operations.stack_state import State, last_job, resources

FORMAT = 1
_AGE = b"age-encryption.org/v1\n"


@dataclass(frozen=True, repr=False)
class Backup:
    taken: datetime
    state: State  # holds the identity and the Plan
    stack_file: bytes | None
    snapshot: bytes | None  # None without Kubernetes

    @cached_property
    def history(self) -> History:
        return read_history(resources(self.state))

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


def read_snapshot(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be read ({error.strerror}); give an etcd snapshot") from None
    if len(data) <= 32 or hashlib.sha256(memoryview(data)[:-32]).digest() != data[-32:]:
        raise KubewrightError(f"{path}: is not a whole etcd snapshot; give one from .kubewright/snapshots")
    return data


def write(backup: Backup, path: Path, secret: str) -> None:
    manifest = {"format": FORMAT, "taken": backup.taken.isoformat(), "project": backup.project, "stack": backup.stack}
    members = {
        "manifest.json": json.dumps(manifest).encode(),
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
    return Backup(taken, state, members.get("stack.yaml"), members.get("etcd.db"))
