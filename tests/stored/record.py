"""Records the state of a stack on each back end. The steps are skipped, since only their inputs are stored."""

import json
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import yaml

from kubewright.operations.kit import backup_file
from tests import lab
from tests.libvirt import stacks
from tests.libvirt.daemon import Libvirtd
from tests.proxmox.bench import TALOS, edited
from tests.proxmox.double import TOKEN, Pve
from tests.talos.double.factory import Factory

PASSPHRASE = "for the record"
SOCKET = Path("/run/stored-libvirt-sock")


@contextmanager
def surroundings(project):
    """What a preview needs: a token for Proxmox, and a libvirtd at the stored URI."""
    project.env["PROXMOX_VE_API_TOKEN"] = TOKEN
    if not any(key.endswith("libvirt") for key in project.config):
        yield
        return
    with Libvirtd(project.folder.parent / "libvirtd") as daemon:
        SOCKET.symlink_to(daemon.socket)
        try:
            yield
        finally:
            SOCKET.unlink()


def _project(backend, folder, stack):
    if backend == "docker":
        stack.enter_context(lab.docker())
        return lab.Project(folder / "project", Path(__file__).parents[2] / "Pulumi.dev.yaml")
    if backend == "libvirt":
        config = stacks.config(f"qemu+unix:///system?socket={SOCKET}", "idle.qcow2", disks={"data": {"size": "1Gi"}})
        project = lab.Project(folder / "project", config)
        stacks.idle_image(project.folder / "idle.qcow2")
        return project
    edits = {"network.cni": "none", "cluster.talos.factory": stack.enter_context(Factory(folder)).url}
    project = lab.Project(folder / "project", edited(TALOS, edits), stack="lab")
    stack.enter_context(Pve(folder / "pve")).connect(project)
    return project


def record(backend, path):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        project = _project(backend, folder, stack)
        stack.enter_context(surroundings(project))
        project.up_without_steps()
        state = json.loads(project.pulumi("stack", "export", "--show-secrets").stdout)
        for resource in state["deployment"]["resources"]:
            for key in ("sourcePosition", "stackTrace"):  # paths of the recording machine
                resource.pop(key, None)
        stack_file = yaml.safe_dump({"config": project.config}).encode()
        backup_file.write(backup_file.Backup(datetime.now(UTC), state, stack_file, None), path, PASSPHRASE)


if __name__ == "__main__":
    for name in sys.argv[2:] or ("docker", "libvirt", "proxmox"):
        record(name, Path(sys.argv[1], f"{name}.backup"))
