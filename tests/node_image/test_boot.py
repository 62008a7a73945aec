import json
import subprocess
from pathlib import Path

import pytest

from kubewright.tools import node_image
from tests.lab import wait_for

SUBNET = "172.30.0.0/24"
HOST_SETTINGS = (
    "vm/overcommit_memory",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/pid_max",
    "kernel/core_pattern",
)


def run(*command, check=True):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.strip()


def host_settings():
    return {name: Path("/proc/sys", name).read_text() for name in HOST_SETTINGS}


class Node:
    def __init__(self, folder, name, address):
        self.folder, self.name, self.address = folder, name, address
        for key in ("host", "client"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "known_hosts").write_text(f"* {(folder / 'host.pub').read_text()}")
        volumes = [f"--volume={path}" for path in node_image.VOLUMES]
        place = [f"--name={name}", f"--hostname={name}", "--network=nodes", f"--ip={address}"]
        run("docker", "create", *place, *node_image.run_flags(), *volumes, node_image.ensure(node_image.VERSIONS[-1]))

    def copy(self, source, target):
        run("docker", "cp", self.folder / source, f"{self.name}:{target}")

    def ssh(self, script, check=True):
        options = [f"-oUserKnownHostsFile={self.folder / 'known_hosts'}", "-oBatchMode=yes", "-oConnectTimeout=5"]
        identity = ["-F/dev/null", "-i", self.folder / "client"]
        return run("ssh", *options, *identity, f"root@{self.address}", script, check=check)

    def wait_for_boot(self):
        state = wait_for(lambda: self.ssh("systemctl is-system-running --wait", check=False), "SSH", 60)
        assert state == "running", self.ssh("systemctl --failed")


@pytest.fixture(scope="module")
def network(docker):
    run("docker", "network", "create", f"--subnet={SUBNET}", "nodes")


def test_a_node_boots_with_the_given_keys_leaves_its_host_alone_and_restarts(network, tmp_path):
    before = host_settings()
    node = Node(tmp_path, "plain", "172.30.0.11")
    node.copy("host", "/etc/ssh/ssh_host_ed25519_key")
    node.copy("client.pub", "/root/.ssh/authorized_keys")
    for verb in ("start", "restart"):
        run("docker", verb, node.name)
        node.wait_for_boot()
        assert node.ssh("systemctl is-active containerd") == "active"
        assert node.ssh("ss -Hltn sport 2379") == ""
        assert node.ssh("ls /var/lib/cloud/instances", check=False) == ""
        assert "127.0.0.11" not in node.ssh("grep ^nameserver /etc/resolv.conf")
        assert node.ssh("getent ahostsv4 plain.nodes").startswith(node.address)
        assert node.ssh("cat /proc/sys/kernel/panic; test -w /proc/sys/kernel/pid_max || echo read-only").split() == [
            "10",
            "read-only",
        ]
    assert host_settings() == before


def test_a_seed_gives_a_node_its_keys_and_address(network, tmp_path):
    node = Node(tmp_path, "seeded", "172.30.0.12")
    node.address = "172.30.0.99"
    seed = tmp_path / "seed/nocloud"
    seed.mkdir(parents=True)
    user_data = {
        "ssh_keys": {
            "ed25519_private": (tmp_path / "host").read_text(),
            "ed25519_public": (tmp_path / "host.pub").read_text(),
        },
        "users": [{"name": "root", "ssh_authorized_keys": [(tmp_path / "client.pub").read_text().strip()]}],
        "runcmd": [["touch", "/root/seeded"]],
    }
    (seed / "user-data").write_text(f"#cloud-config\n{json.dumps(user_data)}")
    (seed / "meta-data").write_text("instance-id: one\nlocal-hostname: from-seed\n")
    (seed / "network-config").write_text(f"version: 2\nethernets: {{eth0: {{addresses: [{node.address}/24]}}}}\n")
    node.copy("seed", "/var/lib/cloud/")
    run("docker", "start", node.name)
    node.wait_for_boot()
    assert node.ssh("hostname; ls /root").split() == ["from-seed", "seeded"]
