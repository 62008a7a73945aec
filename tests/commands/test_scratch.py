import subprocess
import sys

import pytest

from kubewright.operations.clients import scratch

HOLDER = """
import sys
from kubewright.operations.clients import scratch
file = scratch.nameless()
file.write(b"a key")
with scratch.named(file) as path, scratch.folder() as folder:
    (folder / "kubeconfig").write_text("a key")
    print(path, folder, sep="\\n", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_kill_leaves_the_temporary_folder_empty_and_the_next_call_sweeps_the_rest(temporary, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        path, folder = (tmp_path / holder.stdout.readline().strip() for _ in range(2))
        with scratch.folder():
            assert path.read_text() == (folder / "kubeconfig").read_text() == "a key"
        holder.kill()
    assert list(temporary.iterdir()) == []
    assert not path.exists()
    with scratch.folder() as own:
        assert own.stat().st_mode & 0o777 == 0o700
    assert list(tmp_path.glob(".kubewright/scratch/in-use-*")) == []


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_another_process_can_read_a_named_file_twice(temporary, monkeypatch, system):
    monkeypatch.setattr(sys, "platform", system)
    with scratch.nameless() as file:
        file.write(b"ab")
        with scratch.named(file) as path:
            assert subprocess.check_output(["cat", path, path]) == b"abab"
            assert path.is_relative_to("/proc") == (system == "linux")
    assert not path.exists()
