import errno
import hashlib
import io
import os
import random
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.clients import scratch
from kubewright.operations.recovery import backup_file, encryption, places
from tests.model.samples import ROOT
from tests.stored.surroundings import PASSPHRASE

STACK = {"urn": "urn:pulumi:lab::infra::pulumi:pulumi:Stack::infra-lab", "type": "pulumi:pulumi:Stack"}
STATE = {"deployment": {"resources": [STACK]}}
DATA = random.Random(1).randbytes(200_000)
BACKUP = backup_file.Backup(datetime(2030, 1, 2, tzinfo=UTC), STATE, b"config: {}", io.BytesIO(DATA))
STORED = ROOT / "tests/stored/backup-formats"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    backup_file.write(BACKUP, path := tmp_path_factory.mktemp("backup") / "lab.backup", "right")
    return path


def test_a_backup_reads_back_whole_and_is_private(written):
    found = backup_file.read(written, "right")
    assert (found.snapshot.read(), replace(found, snapshot=BACKUP.snapshot)) == (DATA, BACKUP)
    assert (found.project, found.stack) == ("infra", "lab")
    assert written.stat().st_mode & 0o777 == 0o600


def test_every_format_opens_whole():
    """Each file is the same backup, as the first release with that format wrote it."""
    one, two = (backup_file.read(STORED / str(number), PASSPHRASE) for number in range(1, encryption.FORMAT + 1))
    assert replace(one, snapshot=None) == replace(two, snapshot=None)
    assert (one.job.plan.backend, b"pools:" in one.stack_file) == ("docker", True)
    assert one.snapshot.read()[:-32] == two.snapshot.read()[:-32] == b"pages" * 40000
    assert encryption.owner_of((STORED / "2").read_bytes()) == two.owner


def test_the_manuals_recipe_opens_a_backup_without_kubewright(written, tmp_path):
    recipe = (ROOT / "docs/recovery.md").read_text().rpartition("```sh\n")[2].partition("```")[0]
    env = os.environ | {"FILE": str(written), "KUBEWRIGHT_BACKUP_PASSPHRASE": "right"}
    subprocess.run(["bash", "-ec", recipe], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "etcd.db").read_bytes() == DATA


class Full(io.BytesIO):
    def write(self, data):
        if self.tell():
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data)


def test_a_full_disk_is_neither_overlooked_nor_taken_for_damage(written, monkeypatch):
    with pytest.raises(OSError, match="No space"):
        encryption.encrypt(io.BytesIO(b"less than age's buffer"), Full(), "right", BACKUP.owner)
    monkeypatch.setattr(scratch, "nameless", Full)
    with pytest.raises(KubewrightError, match=r"\(No space left on device\); set TMPDIR"):
        backup_file.read(written, "right")


def test_a_wrong_passphrase_is_named(written):
    with pytest.raises(KubewrightError, match="passphrase is wrong"):
        backup_file.read(written, "wrong")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda data: data[:-1], "cut short or damaged"),
        (lambda data: data[: data.index(b"\n", data.index(b"\n--- ") + 1) + 1 + 16 + 65552], "cut short or damaged"),
        (lambda data: data[:60], "cut short or damaged"),
        (lambda data: data[:120], "cut short or damaged"),
        (lambda data: data.replace(b"backup 2", b"backup 3", 1), "format 3, from a newer Kubewright"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "cut short or damaged"),
        (lambda data: b"", "is not a backup"),
    ],
    ids=["last byte", "at a chunk's end", "in the first line", "in age's header", "later format", "one bit", "empty"],
)
def test_a_harmed_file_is_refused(written, tmp_path, harm, message):
    (path := tmp_path / "harmed").write_bytes(harm(written.read_bytes()))
    with pytest.raises(KubewrightError, match=message):
        backup_file.read(path, "right")


@pytest.mark.slow
def test_format_1_tells_a_wrong_passphrase_from_damage(tmp_path):
    with pytest.raises(KubewrightError, match="passphrase is wrong"):
        backup_file.read(STORED / "1", "wrong")
    (path := tmp_path / "harmed").write_bytes((STORED / "1").read_bytes()[:-1])
    with pytest.raises(KubewrightError, match="cut short or damaged"):
        backup_file.read(path, PASSPHRASE)


def test_a_saved_snapshot_must_end_in_its_checksum(tmp_path):
    whole, path = b"pages" + hashlib.sha256(b"pages").digest(), tmp_path / "etcd.db"
    path.write_bytes(whole)
    assert backup_file.read_snapshot(path).read() == whole
    path.write_bytes(whole[:-1])
    with pytest.raises(KubewrightError, match="not a whole etcd snapshot"):
        backup_file.read_snapshot(path)


def test_a_backup_and_a_snapshot_may_come_through_a_pipe(tmp_path):
    def piped(path, read):
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            return read(Path(f"/dev/fd/{cat.stdout.fileno()}"))

    whole = piped(STORED / "2", lambda path: backup_file.read(path, PASSPHRASE)).snapshot.read()
    (tmp_path / "etcd.db").write_bytes(whole)
    assert piped(tmp_path / "etcd.db", backup_file.read_snapshot).read() == whole


def test_a_folder_is_one_that_exists_or_is_spelled_as_one(tmp_path):
    assert all(places.at(name).is_folder() for name in ["", str(tmp_path), f"{tmp_path}/new/dir/", f"{tmp_path}/new/."])
    assert not places.at(f"{tmp_path}/new/dir").is_folder()
