"""The scripts for patches and files under the real shell, in a folder that stands for a worker's root."""

import os
import re
import subprocess

import pytest

from kubewright.operations.clients.ssh import as_input
from kubewright.operations.distributions.kubeadm import machine_config, patched
from tests.kubeadm import jobs
from tests.kubeadm.test_render import host

IDENTITY = jobs.identity()
OWN, NEW = "/etc/own.conf", "/etc/new/file"
AWKWARD = 'it\'s "$(false)" \\n %s\n'
# A kubelet that dies of a negative maxPods, as the real one does.
PROGRAMS = {
    "curl": "! grep -qs 'maxPods: -' /var/lib/kubewright/kubelet/config.d/*",
    "systemctl": '[ "$1" != show ] || echo 3',
    "journalctl": "echo maxPods must not be negative",
    "sleep": "true",
}


@pytest.fixture
def worker(tmp_path):
    def rooted(text):
        return re.sub(r"""(?<![\w/*$}])/(?=etc/|var/|proc/)""", f"{tmp_path}/", text)

    for folder in ("bin", "etc", "proc/sys/net/ipv4"):
        (tmp_path / folder).mkdir(parents=True)
    for name, script in PROGRAMS.items():
        (tmp_path / "bin" / name).write_text(rooted(f"#!/bin/sh\n{script}\n"))
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / OWN[1:]).write_text("the image's")

    def bring_to(files, **kubelet):
        patches = [{"kind": "KubeletConfiguration", **kubelet}] if kubelet else []
        plan = jobs.plan(work={"kubeadm": {"patches": patches, "files": files}})
        node = plan.nodes[-1]
        applied = " ".join(each.read_text() for each in tmp_path.glob("var/lib/kubewright/applied/*"))
        if not (due := patched.records(node, IDENTITY).due(applied)):
            return None
        script = patched.without_restart(node, IDENTITY, due)
        if patched.disrupts(due):
            script = patched.reconfigure(plan, node, machine_config.source(plan, node), host(), IDENTITY, due)
        script = rooted(as_input(script))
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return subprocess.run(["sh", "-s"], input=script, env=env, capture_output=True, text=True)

    return bring_to


def test_a_file_comes_and_goes_and_what_it_replaced_returns(worker, tmp_path):
    own, new = tmp_path / OWN[1:], tmp_path / NEW[1:]
    for text in ("first", AWKWARD):
        assert worker({OWN: text, NEW: text}).returncode == 0
        assert (own.read_text(), new.read_text(), new.stat().st_mode & 0o777) == (text, text, 0o600)
    assert worker({OWN: AWKWARD, NEW: AWKWARD}) is None
    assert worker({}).returncode == 0
    assert (own.read_text(), new.exists()) == ("the image's", False)
    assert worker({}) is None


def test_a_folder_is_left_alone(worker, tmp_path):
    (tmp_path / NEW[1:] / "inner").mkdir(parents=True)
    assert "is a folder on the node" in worker({NEW: "a"}, maxPods=9).stderr
    assert (tmp_path / NEW[1:] / "inner").exists()


def test_a_node_that_does_not_come_up_goes_back_to_all_that_it_had(worker, tmp_path):
    def contents():
        return {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}

    done = worker({OWN: "mine"}, maxPods=9)
    assert done.returncode == 0, done.stdout + done.stderr
    before = contents()
    failed = worker({NEW: "other"}, maxPods=-1)
    assert failed.returncode == 1
    assert "maxPods must not be negative\nThe node runs its earlier settings again" in failed.stdout
    assert contents() == before
    assert worker({OWN: "mine"}, maxPods=9) is None
