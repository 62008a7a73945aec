import hashlib
import io
import json
import random
import subprocess
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pyrage import passphrase

from kubewright.model.errors import KubewrightError
from kubewright.operations.recovery import backup_file

STATE = {"deployment": {"resources": [{"urn": "urn:pulumi:lab::infra::pulumi:pulumi:Stack::infra-lab"}]}}
BACKUP = backup_file.Backup(datetime(2030, 1, 2, tzinfo=UTC), STATE, b"config: {}", random.Random(1).randbytes(200_000))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    backup_file.write(BACKUP, path := tmp_path_factory.mktemp("backup") / "lab.backup", "right")
    return path


def test_a_backup_reads_back_whole_and_is_private(written):
    found = backup_file.read(written, "right")
    assert found == BACKUP
    assert (found.project, found.stack) == ("infra", "lab")
    assert written.stat().st_mode & 0o777 == 0o600


def test_a_wrong_passphrase_is_named(written):
    with pytest.raises(KubewrightError, match="passphrase is wrong"):
        backup_file.read(written, "wrong")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda data: data[:-1], "cut short or damaged"),
        (lambda data: data[: data.index(b"\n", data.index(b"\n--- ") + 1) + 1 + 16 + 65552], "cut short or damaged"),
        (lambda data: data[:60], "cut short or damaged"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "cut short or damaged"),
        (lambda data: b"", "is not a backup"),
    ],
    ids=["last byte", "at a chunk's end", "in the header", "one bit", "empty"],
)
def test_a_harmed_file_is_refused(written, tmp_path, harm, message):
    (path := tmp_path / "harmed").write_bytes(harm(written.read_bytes()))
    with pytest.raises(KubewrightError, match=message):
        backup_file.read(path, "right")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    archive, manifest = io.BytesIO(), json.dumps({"format": 2}).encode()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        (entry := tarfile.TarInfo("manifest.json")).size = len(manifest)
        tar.addfile(entry, io.BytesIO(manifest))
    (path := tmp_path / "later").write_bytes(passphrase.encrypt(archive.getvalue(), "right"))
    with pytest.raises(KubewrightError, match="format 2, from a newer Kubewright"):
        backup_file.read(path, "right")


def test_a_saved_snapshot_must_end_in_its_checksum(tmp_path):
    whole, path = b"pages" + hashlib.sha256(b"pages").digest(), tmp_path / "etcd.db"
    path.write_bytes(whole)
    assert backup_file.read_snapshot(path) == whole
    path.write_bytes(whole[:-1])
    with pytest.raises(KubewrightError, match="not a whole etcd snapshot"):
        backup_file.read_snapshot(path)


@pytest.mark.parametrize("words", [["backup"], ["backup", "--snapshot"], ["restore"], ["adopt"]], ids=" ".join)
def test_a_url_is_refused_and_not_repeated(words, tmp_path):
    command = [Path(sys.executable).with_name("kubewright"), *words, "s3://key:hunter2@bucket/x"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "s3://...: URLs are not supported; give a local path, and copy the file yourself\n"
    assert list(tmp_path.iterdir()) == []


def test_a_folder_is_one_that_exists_or_is_spelled_as_one(tmp_path):
    assert all(map(backup_file.names_folder, ["", str(tmp_path), f"{tmp_path}/new/dir/", f"{tmp_path}/new/."]))
    assert not backup_file.names_folder(f"{tmp_path}/new/dir")
