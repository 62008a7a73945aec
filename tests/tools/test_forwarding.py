"""A real Docker starts on a workstation with bridged VMs. The workstation is a lab within the lab."""

import json
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest

from kubewright.model.history import History
from kubewright.model.load import read_stack_file
from kubewright.operations.inspection.doctor import examine
from kubewright.tools.setup import docker, forwarding
from tests import lab
from tests.proxmox.guests import ip

RULE = "iptables -I FORWARD -i br0 -o br0 -j ACCEPT"
KNOCK = "import socket; exit(socket.create_connection(('192.0.2.2', 80), 1) and 0)"
LISTEN = "import socket, signal; server = socket.create_server(('', 80)); print('up', flush=True); signal.pause()"


def look():
    settings = read_stack_file((Path(__file__).parents[2] / "Pulumi.dev.yaml").read_text())
    knock = subprocess.run(["nsenter", "--net=/run/netns/vm1", sys.executable, "-c", KNOCK], capture_output=True)
    findings = [str(each) for each in examine(settings, "dev", History()).findings if "br0" in each.problem]
    return {"connected": knock.returncode == 0, "doctor": findings}


def workstation(forwards):
    """Prints what was seen at each stage."""
    Path("/proc/sys/net/ipv4/ip_forward").write_text(forwards)
    ip("link add br0 up type bridge")
    for n in (1, 2):
        ip(f"netns add vm{n}", f"link add tap{n} up master br0 type veth peer name eth0 netns vm{n}")
        ip(f"address add 192.0.2.{n}/24 dev eth0", "link set eth0 up", netns=f"vm{n}")
    with ExitStack() as stack, redirect_stderr(said := StringIO()):
        stack.enter_context(lab.Daemon([sys.executable, "-c", LISTEN], "/run/log", netns="vm2")).wait_for_output("up")
        seen = {"before": look()}

        def start():  # the lab's engine, which leaves the machine's own Docker data alone
            seen["said"] = said.getvalue()
            stack.enter_context(lab.docker())

        with patch.object(docker, "_start", start), patch.dict("os.environ", DOCKER_HOST=""):
            docker.ensure()
        seen["after"] = look()
        subprocess.run(RULE.split(), check=True)
        print(json.dumps(seen | {"mended": look()}))


def visit(*arguments):
    done = subprocess.run([sys.executable, "-m", "tests.lab", sys.executable, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_set_up_warns_first_and_doctor_gives_a_fix_that_works(live):
    seen = json.loads(visit(__file__, "0"))
    assert "cuts off VMs on br0" in seen["said"]
    assert RULE in seen["said"]
    assert [seen[stage]["connected"] for stage in ("before", "after", "mended")] == [True, False, True]
    assert [[RULE in text for text in seen[stage]["doctor"]] for stage in ("before", "after")] == [[True], [True]]
    assert seen["mended"]["doctor"] == []


@pytest.mark.slow
def test_where_forwarding_is_on_already_docker_cuts_nothing_and_nothing_is_said(live):
    well = {"connected": True, "doctor": []}
    assert json.loads(visit(__file__, "1")) == {"said": "", "before": well, "after": well, "mended": well}


def test_the_warning_comes_before_an_installation_which_starts_docker(monkeypatch, capsys):
    said = []
    monkeypatch.setattr(forwarding, "foreseen", lambda: ("harm", "mend it"))
    monkeypatch.setattr(docker, "_daemon", lambda: None)
    monkeypatch.setattr(docker.debian, "install", lambda packages: said.append(capsys.readouterr().err))
    docker.install()
    assert said[0].startswith("Warning: harm")


def test_a_firewall_that_cannot_be_read_is_not_taken_for_a_good_one(lab):
    script = (
        "import os; from kubewright.tools.setup import forwarding; from tests.proxmox.guests import ip\n"
        "ip('link add docker0 type bridge', 'link add virbr0 type bridge'); print(forwarding.found())\n"
        "ip('link add br0 type bridge'); print(forwarding.found())\n"
        "os.setuid(65534); print(forwarding.found())"
    )
    without_bridge, accepting, unread = visit("-c", script).splitlines()
    assert (without_bridge, accepting) == ("None", "None")
    assert "VMs on br0, and only root can read" in unread


if __name__ == "__main__":
    workstation(sys.argv[1])
