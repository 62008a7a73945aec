import fcntl
import json
import subprocess
import sys

import pytest

from tests.lab import Daemon, api_server, live, wait_for


def test_the_lab_has_only_loopback_and_nothing_outlives_it(tmp_path):
    held = tmp_path / "held"
    script = 'exec 9>"$1"; flock 9; setsid sleep 600 >/dev/null 2>&1 & ls /sys/class/net; ip route; exit 3'
    command = [sys.executable, "-m", "tests.lab", "sh", "-c", script, "sh", held]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "lo\n"), done.stderr
    with held.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if `sleep` still has it


def test_the_live_lock_serves_in_order_and_skips_the_dead(tmp_path):
    queue, order = tmp_path / "queue", tmp_path / "order"
    script = (
        "import os, pathlib, sys; from tests.lab import live; del os.environ['KUBEWRIGHT_LIVE']\n"
        "with live(pathlib.Path(sys.argv[1])), open(sys.argv[2], 'a') as order: order.write(sys.argv[3])"
    )
    waiters = {}
    with live(queue), live(queue):
        for name in "abc":
            waiters[name] = Daemon([sys.executable, "-c", script, queue, order, name], tmp_path / name)
            waiters[name].wait_for_output("Held by .*test_the_live_lock")
        waiters.pop("b").kill()
        assert not order.exists()
    assert [waiter.wait() for waiter in waiters.values()] == [0, 0]
    assert order.read_text() == "ac"


def test_waiting_in_vain_says_what_for():
    with pytest.raises(AssertionError, match=r"for a miracle; the last answer was \[\]"):
        wait_for(list, "a miracle", timeout=0)


def test_the_api_server_stores_objects_and_stops(lab):
    with api_server() as api:
        api.kubectl("create", "configmap", "note", "--namespace=kube-system", "--from-literal=a=b")
        stored = json.loads(api.kubectl("get", "configmap", "note", "--namespace=kube-system", "--output=json"))
        assert stored["data"] == {"a": "b"}
    assert not api.server.running
    assert not api.etcd.running
