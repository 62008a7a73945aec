"""The whole program, on a virtual machine that boots Debian. Without KVM each boot takes a minute or two."""

import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kubewright.model.identity import private_file, public_line
from tests.lab import Project
from tests.libvirt import vm_image
from tests.libvirt.stacks import assert_destroy_leaves_only_the_image, config

pytestmark = pytest.mark.slow

NODE = "lab-work-1"


class Login:
    """The user's own key, as `cluster.sshKeys` installs it."""

    def __init__(self, folder):
        key = Ed25519PrivateKey.generate()
        self.public, self.folder = public_line(key), folder
        (folder / "key").touch(0o600)
        (folder / "key").write_text(private_file(key))

    def run(self, script):
        options = [f"UserKnownHostsFile={self.folder}/known_hosts", "StrictHostKeyChecking=accept-new", "BatchMode=yes"]
        command = ["ssh", "-F", "none", "-i", self.folder / "key", *(f"-o{option}" for option in options)]
        done = subprocess.run([*command, "root@192.0.2.21", script], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()


@pytest.fixture
def login(tmp_path):
    return Login(tmp_path)


def test_a_bare_machine_boots_and_keeps_its_files_with_more_cpu_memory_and_disk(host, login, tmp_path):
    sections = config(host.uri, vm_image.disk(), disks={"data": {"size": "1Gi", "mount": "/srv/data"}})
    sections["cluster"]["sshKeys"] = [login.public]
    project = Project(tmp_path / "project", sections)
    project.up("--skip-preview")

    facts = login.run("hostname; cat /sys/block/vdb/serial; echo; findmnt -no SOURCE /srv/data")
    assert facts == [NODE, "data", "/dev/vdb"]
    project.assert_no_changes()
    project.assert_no_changes(refresh=True)
    assert "PRIVATE KEY" not in project.state_text() + project.log

    uuid = host.virsh("domuuid", NODE)
    login.run("echo boot >/root/kept; echo data >/srv/data/kept")  # not synced: only a clean shutdown keeps them

    project.config["pools"]["work"] |= {"cpu": 2, "memory": "1Gi", "disk": "4Gi"}
    project.set("pools.work.disks.data.size", "3Gi")
    project.up()

    assert host.virsh("domuuid", NODE) == uuid
    assert login.run("cat /root/kept /srv/data/kept; nproc") == ["boot", "data", "2"]
    sizes = "awk '/MemTotal/ {print $2}' /proc/meminfo; df -k --output=size / /srv/data | tail -n 2"
    memory, boot, data = (int(kib) / 2**20 for kib in login.run(sizes))
    assert memory > 0.8 and boot > 3.5 and data > 2.5
    project.assert_no_changes()
    project.assert_no_changes(refresh=True)
    assert_destroy_leaves_only_the_image(project, host)
