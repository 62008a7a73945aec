"""The whole program, on virtual machines that boot Debian. Without KVM each boot takes a minute or two."""

import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kubewright.model.identity import private_file, public_line
from kubewright.tools.node_image.kubernetes import BUSYBOX_IMAGE
from tests.lab import Project, wait_for
from tests.libvirt import vm_image
from tests.libvirt.stacks import config

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("live")]

KUBERNETES = "1.34.3"
NODE = "lab-work-1"
# Emulated, a control plane spends its time on probes, loses its leases, restarts, and so falls further behind.
PATIENCE = {
    "path": "/etc/systemd/system/kubelet.service.d/90-emulated.conf",
    "content": "[Service]\nExecStartPre=-/bin/sh -c \"sed -i -e 's/leader-elect=true/leader-elect=false/' "
    "-e 's/periodSeconds: .*/periodSeconds: 60/' /etc/kubernetes/manifests/*.yaml\"\n",
}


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


def bare_machine(host, login, folder):
    sections = config(host.uri, vm_image.disk(), disks={"data": {"size": "1Gi", "mount": "/srv/data"}})
    sections["cluster"]["sshKeys"] = [login.public]
    return Project(folder / "project", sections)


def assert_destroy_leaves_only_the_image(project, host):
    project.destroy()
    assert (host.domains(), host.networks()) == ([], [])
    assert [name.startswith("kubewright-") for name in host.volumes()] == [True]


def test_a_bare_machine_boots(host, login, tmp_path):
    project = bare_machine(host, login, tmp_path)
    project.up("--skip-preview")

    facts = login.run("hostname; cat /sys/block/vdb/serial; echo; findmnt -no SOURCE /srv/data")
    assert facts == [NODE, "data", "/dev/vdb"]
    project.assert_no_changes()
    project.assert_no_changes(refresh=True)
    assert "PRIVATE KEY" not in project.state_text() + project.log
    assert_destroy_leaves_only_the_image(project, host)


def test_more_cpu_memory_and_disk_keep_the_files(host, login, tmp_path):
    project = bare_machine(host, login, tmp_path)
    project.up("--skip-preview")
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


def test_a_control_plane_and_a_worker_become_ready_and_run_a_pod(host, tmp_path):
    image = vm_image.disk(KUBERNETES)
    sections = config(host.uri, image, memory="2Gi", disk="6Gi")
    sections["cluster"] |= {"distribution": "kubeadm", "kubernetesVersion": KUBERNETES}
    sections["cluster"]["image"]["preinstalled"] = True
    sections["cluster"]["cloudInit"] = {"write_files": [PATIENCE]}
    sections["network"]["cni"] = "bridge"
    control = {"role": "control-plane", "cpu": 2, "firstAddress": "192.0.2.11"}
    sections["pools"]["control"] = sections["pools"]["work"] | control
    sections["rollout"] = {"timeout": 1800}
    project = Project(tmp_path / "project", sections)
    project.pulumi("up", "--yes", "--skip-preview", timeout=3600)

    project.kubectl("wait", "--for=condition=Ready", "node/lab-control-1", f"node/{NODE}", "--timeout=300s")
    project.kubectl("run", "hello", f"--image={BUSYBOX_IMAGE}", "--restart=Never", "--", "echo", "hello")
    phase = ("get", "pod", "hello", "--output=jsonpath={.status.phase} {.spec.nodeName}")
    wait_for(lambda: project.kubectl(*phase, check=False) == f"Succeeded {NODE}", "the pod to finish", timeout=600)
    assert project.kubectl("logs", "hello").strip() == "hello"
    project.assert_no_changes()
    project.assert_no_changes(refresh=True)
    assert_destroy_leaves_only_the_image(project, host)
