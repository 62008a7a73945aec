"""`make test-all RESUME=1`, and the last lines of a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.addons import charts

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("lanes", [[], ["-n1"]], ids=["alone", "xdist"])
def test_a_resumed_run_repeats_only_the_modules_that_did_not_pass_whole(tmp_path, lanes):
    def run():
        command = [sys.executable, "-m", "pytest", "-p", "tests.lab.journal", "-p", "xdist", "--journal=journal", "-rp"]
        env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run([*command, *lanes], cwd=tmp_path, env=env, capture_output=True, text=True)
        lines = done.stdout.splitlines()
        return (
            done.returncode,
            sorted(line.rpartition("::")[2] for line in lines if line.startswith("PASSED")),
            lines[-1],
        )

    (tmp_path / "test_a.py").write_text("def test_a(): pass")
    (tmp_path / "test_b.py").write_text("def test_b1(): pass\ndef test_b2(): open('mended')")
    assert run()[:2] == (1, ["test_a", "test_b1"])
    (tmp_path / "mended").touch()
    code, passed, last = run()
    assert (code, passed) == (0, ["test_b1", "test_b2"])
    assert "1 tests were left out" in last


def test_the_last_line_says_which_charts_were_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KUBEWRIGHT_CHARTS", str(tmp_path))
    for name in charts.UPSTREAM.keys() - {"volcano"}:
        (tmp_path / name).mkdir()
    assert "SKIPPED" in charts.verdict() and "volcano" in charts.verdict() and "flux2" not in charts.verdict()
    (tmp_path / "volcano").mkdir()
    assert "SKIPPED" not in charts.verdict()
