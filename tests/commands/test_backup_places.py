"""`backup --keep` and `--verify`, in a folder and on a real S3 server. A stored backup stands for the cluster."""

import hashlib
import importlib
import io
import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import boto3
import pytest
from click.testing import CliRunner

from kubewright.model.errors import KubewrightError
from kubewright.operations.clients.certificates import throwaway_authority
from kubewright.operations.recovery import backup_file, places, procedures
from kubewright.operations.recovery import s3 as s3_places
from tests.lab.s3 import PASSWORD
from tests.model.samples import ROOT
from tests.stored.surroundings import PASSPHRASE

STORED = ROOT / "tests/stored/backup-formats"


@pytest.fixture(scope="module")
def stored():
    return backup_file.read(STORED / "2", PASSPHRASE)


@pytest.fixture(autouse=True)
def _surroundings(s3, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for variable, value in (s3.env | {"KUBEWRIGHT_BACKUP_PASSPHRASE": PASSPHRASE}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    s3_places._client.cache_clear()


@pytest.fixture
def taking(stored, monkeypatch):
    def take(day, pages=b"pages", checksum=None):
        snapshot = io.BytesIO(pages + (checksum or hashlib.sha256(pages).digest()))
        backup = replace(stored, taken=datetime(2030, 1, day, tzinfo=UTC), snapshot=snapshot)
        monkeypatch.setattr(procedures, "take", lambda *_: backup)

    return take


@pytest.fixture(params=[pytest.param("local", marks=pytest.mark.slow), "s3"])
def folder(request, s3, tmp_path):
    return places.at(f"s3://{s3.bucket()}/my backups/" if request.param == "s3" else f"{tmp_path}/my backups/")


def kubewright(name, *arguments):
    command = importlib.import_module(f"kubewright.operations.cli.{name}").command
    done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def refused(*arguments):
    with pytest.raises(KubewrightError) as caught:
        kubewright(*arguments)
    return str(caught.value)


def on(day):
    return f"dev-203001{day:02}T000000Z.backup"


def fill(folder, files):
    for name, content in files.items():
        (folder / name).put(io.BytesIO(content))


def test_keep_deletes_only_this_clusters_oldest(folder, taking, stored):
    ours = (STORED / "2").read_bytes()
    foreign = {
        on(1): ours.replace(stored.owner.encode(), b"0" * 32),
        on(2): (STORED / "1").read_bytes(),
        on(3): b"notes",
        on(4): b"",
        "before-the-upgrade.backup": ours,
        f"{on(5)}.copy": ours,
        f"my-{on(5)}": ours,
    }
    fill(folder, foreign | dict.fromkeys((on(5), on(6), on(7), f"kept/{on(5)}"), ours))
    taking(8)
    said = kubewright("backup", folder, "--keep=2")
    assert set(folder.names()) == {*foreign, on(7), on(8)}
    assert (folder / "kept").names() == [on(5)]
    assert [line.split()[0] for line in said.splitlines()] == ["Wrote", "Verified", *["Left"] * 4, *["Deleted"] * 2]


def test_the_new_backup_stays_when_the_clock_went_back(tmp_path, taking):
    fill(folder := places.at(str(tmp_path)), {on(20): (STORED / "2").read_bytes()})
    taking(8)
    kubewright("backup", "--keep=1")
    assert folder.names() == [on(8)]


def test_a_backup_that_fails_its_check_costs_no_older_one(folder, taking):
    fill(folder, {on(1): (STORED / "2").read_bytes()})
    taking(8, checksum=bytes(32))
    assert "snapshot is missing or damaged" in refused("backup", folder, "--keep=1")
    assert sorted(folder.names()) == [on(1), on(8)]


def test_another_project_or_identity_is_another_owner(stored):
    text = json.dumps(stored.state)
    elsewhere = replace(stored, state=json.loads(text.replace(f"::{stored.project}::", "::elsewhere::")))
    old, new = (
        each.splitlines()[1] for each in (stored.job.identity.kubernetes.certificate, throwaway_authority().certificate)
    )
    anew = replace(stored, state=json.loads(text.replace(old, new)))
    assert len({stored.owner, elsewhere.owner, anew.owner}) == 3


def test_a_file_is_verified_and_never_overwritten(folder, taking):
    taking(8, random.Random(1).randbytes(9 << 20))  # more than one part
    file = folder / "named.backup"
    assert "does not exist" in refused("backup", "--verify", file)
    assert "is not a folder" in refused("backup", "--keep=1", file)
    kubewright("backup", file)
    assert "exists; give another name" in refused("backup", file)
    assert kubewright("backup", "--verify", file).endswith(
        ": dev as it was on 2030-01-08 at 00:00 UTC, with 9 MiB of etcd\n"
    )
    assert f"is a folder; give a backup file, such as {file}" in refused("restore", str(folder).rstrip("/"))
    fill(folder, {"short": (STORED / "2").read_bytes()[:-1]})
    assert "cut short" in refused("backup", "--verify", folder / "short")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "cannot be read (Not Found); check the bucket and the name"),
        ({"AWS_SECRET_ACCESS_KEY": "not the one"}, "check AWS_ACCESS_KEY_ID"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "there are no credentials"),
        ({"AWS_CA_BUNDLE": None, "AWS_MAX_ATTEMPTS": "1"}, "AWS_CA_BUNDLE"),
        ({"AWS_PROFILE": "absent"}, "profile (absent) could not be found"),
        ({"AWS_ENDPOINT_URL": f"user:{PASSWORD}"}, "name no server"),
    ],
)
def test_what_keeps_s3_from_answering_is_named(s3, monkeypatch, settings, message):
    url = f"s3://{s3.bucket()}/absent"
    for name, value in settings.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    said = refused("adopt", url)
    assert message in said
    assert PASSWORD not in said


def test_a_missing_bucket_is_named(taking):
    taking(8)
    assert "bucket does not exist" in refused("backup", "s3://absent/")


@pytest.mark.parametrize("words", [["backup"], ["backup", "--snapshot"], ["restore"], ["adopt"]], ids=" ".join)
@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/x", "s3://bucket/x?key=hunter2", "ftp://key:hunter2@host/x"])
def test_a_bad_url_is_refused_and_not_repeated(words, url, tmp_path):
    said = refused(*words, url)
    assert "://..." in said
    assert "hunter2" not in said
    assert list(tmp_path.iterdir()) == []
