"""The scripts for patches, files and the site under the real shell, in a folder that stands for a worker's root."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from kubewright.operations.clients.ssh import as_input
from kubewright.operations.distributions.kubeadm import machine_config, patched, site
from kubewright.tools import node_image
from tests.kubeadm import jobs
from tests.kubeadm.test_render import host
from tests.kubeadm.test_site import PRIVATE, SECRET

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
def shell(tmp_path):
    def rooted(text):
        return re.sub(r"""(?<![\w/*$}])/(?=etc/|var/|proc/)""", f"{tmp_path}/", text)

    for folder in ("bin", "etc/containerd", "proc/sys/net/ipv4"):
        (tmp_path / folder).mkdir(parents=True)
    for name, script in PROGRAMS.items():
        (tmp_path / "bin" / name).write_text(rooted(f"#!/bin/sh\n{script}\n"))
        (tmp_path / "bin" / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    return lambda it: subprocess.run(["sh", "-s"], input=rooted(as_input(it)), env=env, capture_output=True, text=True)


def applied(root):
    return " ".join(each.read_text() for each in root.glob("var/lib/kubewright/applied/*"))


@pytest.fixture
def worker(shell, tmp_path):
    (tmp_path / OWN[1:]).write_text("the image's")

    def bring_to(files, **kubelet):
        patches = [{"kind": "KubeletConfiguration", **kubelet}] if kubelet else []
        plan = jobs.plan(work={"kubeadm": {"patches": patches, "files": files}})
        node = plan.nodes[-1]
        if not (due := patched.records(node, IDENTITY).due(applied(tmp_path))):
            return None
        script = patched.without_restart(node, IDENTITY, due)
        if patched.disrupts(due):
            script = patched.reconfigure(plan, node, machine_config.source(plan, node), host(), IDENTITY, due)
        return shell(script)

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


def test_the_proxy_and_the_logins_are_roots_alone_and_go_without_trace(shell, tmp_path):
    """The machine's own containerd, which Docker brings, reads the file."""
    original = (Path(node_image.__file__).parent / "files/etc/containerd/config.toml").read_text()
    (config := tmp_path / "etc/containerd/config.toml").write_text(original)

    def modes_of_secrets(plan):
        done = shell(site.apply(plan, IDENTITY, site.records(plan, IDENTITY).due(applied(tmp_path))))
        assert done.returncode == 0, done.stderr
        assert site.records(plan, IDENTITY).due(applied(tmp_path)) == []
        files = (each for each in tmp_path.rglob("*") if each.is_file())
        return {each.name: each.stat().st_mode & 0o777 for each in files if SECRET in each.read_text()}

    assert modes_of_secrets(jobs.plan(cluster=PRIVATE)) == {"config.toml": 0o600, "proxy.env": 0o600}
    assert modes_of_secrets(jobs.plan()) == {}
    assert config.read_text() == original
    assert not list(tmp_path.rglob("*proxy.conf"))
