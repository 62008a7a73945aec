"""The state store, the passphrase and `activate`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kubewright.tools.setup import environment, layout, stack
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.store import Store

CHECKOUT = Path(__file__).parents[2]
STACK = "# A comment.\nconfig:\n  kubewright:docker: {}\n"


def checkout(folder, text=STACK):
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("name: kubewright\nruntime: python\n")
    (folder / "Pulumi.dev.yaml").write_text(text)
    return folder


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """The real Pulumi, in a cache of the test's own."""
    real = (layout.bin_folder() / "pulumi").resolve()
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path / "cache"))
    layout.bin_folder().mkdir(parents=True)
    (layout.bin_folder() / "pulumi").symlink_to(real)

    def pulumi(project, *arguments):
        env = os.environ | environment.shell(project)
        return subprocess.run(["pulumi", *arguments], cwd=project, env=env, check=True, capture_output=True, text=True)

    return pulumi


def test_a_salt_from_another_checkout_is_replaced_unless_it_guards_secrets(tmp_path, engine):
    first = checkout(tmp_path / "first")
    stack.select(first, "dev")
    salted = (first / "Pulumi.dev.yaml").read_text()
    assert "encryptionsalt" in salted
    stack.drop_foreign_salt(Store(first), "dev")
    assert (first / "Pulumi.dev.yaml").read_text() == salted

    second = checkout(tmp_path / "a second one", salted)
    stack.select(second, "dev")
    engine(second, "config", "set", "--secret", "proxmoxToken", "made-up")
    with_secret = (second / "Pulumi.dev.yaml").read_text()
    assert "# A comment." in with_secret
    assert Store(second).holds("dev")

    third = checkout(tmp_path / "third", with_secret)
    with pytest.raises(SetupError, match="secrets that were encrypted with another passphrase"):
        stack.select(third, "dev")
    assert (third / "Pulumi.dev.yaml").read_text() == with_secret


def test_a_new_store_has_no_sidecar_that_a_kill_could_leave_empty(tmp_path, engine):
    project = checkout(tmp_path / "new")
    stack.select(project, "dev")
    assert Store(project).holds("dev")
    assert not list(project.rglob("*.attrs"))
    assert engine(project, "stack", "--show-name").stdout.strip() == "dev"


def test_a_store_with_sidecars_keeps_its_selected_stack_and_survives_an_empty_one(tmp_path, engine, monkeypatch):
    project = checkout(tmp_path / "old")
    Store(project).create()
    released = {"PULUMI_BACKEND_URL": f"file://{project}/.kubewright/state"}
    env = os.environ | environment.shell(project) | released
    subprocess.run(["pulumi", "stack", "init", "dev"], cwd=project, env=env, check=True)
    state = engine(project, "stack", "export").stdout

    (sidecar,) = project.rglob("dev.json.attrs")
    sidecar.write_text("")
    with pytest.raises(subprocess.CalledProcessError) as failed:
        engine(project, "stack", "export")
    row = next(line for line in (CHECKOUT / "docs/troubleshooting.md").read_text().splitlines() if ".attrs" in line)
    symptom, *_, remedy = re.findall("`(.+?)`", row)
    assert symptom in failed.value.stderr
    subprocess.run(shlex.split(remedy), cwd=project, check=True)
    assert engine(project, "stack", "export").stdout == state

    monkeypatch.setenv("PULUMI_BACKEND_URL", released["PULUMI_BACKEND_URL"])
    monkeypatch.setenv("KUBEWRIGHT_PROJECT", str(project))
    shutil.rmtree(project)
    assert Store(tmp_path / "next").is_local


def test_the_passphrase_is_private_stable_and_out_of_git(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    store = Store(tmp_path)
    store.create()
    passphrase = store.passphrase()
    store.create()

    assert store.passphrase() == passphrase
    assert len(passphrase) > 40
    assert (store.folder / "passphrase").stat().st_mode & 0o077 == 0
    assert passphrase not in str(environment.shell(tmp_path))
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_a_lost_passphrase_is_not_silently_replaced(tmp_path):
    stacks = tmp_path / ".kubewright/state/.pulumi/stacks/kubewright"
    stacks.mkdir(parents=True)
    (stacks / "dev.json").touch()
    with pytest.raises(SetupError, match="Restore that file"):
        Store(tmp_path).create()


@pytest.mark.parametrize(
    ("name", "value", "left_alone"),
    [
        ("PULUMI_BACKEND_URL", "s3://bucket", "PULUMI_BACKEND_URL"),
        ("PULUMI_CONFIG_PASSPHRASE", "", "PULUMI_CONFIG_PASSPHRASE_FILE"),
        ("PULUMI_CONFIG_PASSPHRASE_FILE", "/somewhere/else", "PULUMI_CONFIG_PASSPHRASE_FILE"),
    ],
)
def test_the_users_own_settings_win(tmp_path, monkeypatch, name, value, left_alone):
    assert left_alone in Store(tmp_path).variables()
    monkeypatch.setenv(name, value)
    assert left_alone not in Store(tmp_path).variables()


def test_a_backend_in_the_project_file_wins(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("backend: {url: 's3://bucket'}\n")
    assert Store(tmp_path).variables()["PULUMI_BACKEND_URL"] == "s3://bucket"


@pytest.mark.parametrize(("shell", "script"), [("sh", 'cd "$1" && . ./activate'), ("bash", '. "$1/activate"')])
def test_activate_takes_over_from_another_checkout(tmp_path, shell, script):
    folder = checkout(tmp_path / "it's $here")
    shutil.copy(CHECKOUT / "activate", folder)
    (folder / ".venv").symlink_to(sys.prefix)
    show = 'printf "%s\\n" "$(command -v pulumi)" "$(command -v kubewright)" "$PULUMI_BACKEND_URL" "$KUBECONFIG"'
    env = os.environ | environment.shell(tmp_path / "other") | {"PATH": os.defpath}

    lines = subprocess.check_output([shell, "-euc", f"{script}; {show}", shell, folder], env=env, text=True)
    pulumi, kubewright, backend, kubeconfig = lines.splitlines()
    assert Path(pulumi) == layout.bin_folder() / "pulumi"
    assert Path(kubewright).samefile(Path(sys.prefix, "bin", "kubewright"))
    assert backend == f"file://{folder}/.kubewright/state?metadata=skip"
    assert kubeconfig == f"{folder}/.kubewright/kubeconfig"
