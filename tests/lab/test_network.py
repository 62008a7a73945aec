"""Each test starts a lab within the lab, so that what it leaves harms no other."""

import subprocess
import sys

from tests.lab import network

UNTIDY = """
import subprocess

def test_it():
    subprocess.run(
        "ip link add stray type bridge; iptables -P FORWARD DROP; ip6tables -t nat -N STRAY; "
        "ip address add 192.0.2.9/32 dev lo; echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter",
        shell=True, check=True,
    )
"""
DAEMON = """
import subprocess
from tests.lab import network

def test_it():
    with network.firewall():
        with network.firewall():
            subprocess.run("iptables -P FORWARD DROP; iptables -t nat -N OWN; iptables -A INPUT -j DROP", shell=True)
        assert "iptables :OWN -" in network.contents()
"""


def test_the_lab_forwards_whatever_the_machine_does(lab):
    found = network.settings()
    assert found["ipv4/ip_forward"] == found["ipv6/conf/all/forwarding"] == "1"
    assert found["ipv4/conf/all/rp_filter"] == found["ipv4/conf/default/rp_filter"] == "0"


def test_only_the_module_that_leaves_something_fails(lab, tmp_path):
    for name, text in {"a_daemon": DAEMON, "b_untidy": UNTIDY, "c_next": "def test_it(): pass"}.items():
        (tmp_path / f"test_{name}.py").write_text(text)
    command = [sys.executable, "-m", "tests.lab", "pytest", "-p", "tests.conftest", "-p", "no:hydra_pytest", tmp_path]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "3 passed, 1 error" in output, output
    assert "test_b_untidy.py left the lab's network changed" in output
    for left in ("link stray", ":FORWARD DROP", "ip6tables :STRAY", "192.0.2.9/32", "all/rp_filter = 2"):
        assert left in output
