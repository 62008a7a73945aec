"""What a stored stack needs around it for a preview. The records name these places, so they never move."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.lab import Daemon
from tests.libvirt.daemon import Libvirtd
from tests.proxmox.double import TOKEN

PASSPHRASE = "for the record"
SOCKET = Path("/run/stored-libvirt-sock")
FILES = Path(__file__).with_name("files")
REPOSITORY_PORT = 8879
CHARTS = (
    ("cilium", "1.19.3"),
    ("cilium", "1.20.0"),
    ("cilium", "1.20.2"),
    ("proxmox-csi-plugin", "0.5.9"),
    ("metrics-server", "3.13.1"),
    ("volcano", "1.15.0"),
    ("app", "2.0.0"),
)


@contextmanager
def surroundings(project):
    """The project's files, a token for Proxmox, a libvirtd and a Helm repository. No cluster."""
    shutil.copytree(FILES, project.folder, dirs_exist_ok=True)
    project.env["PROXMOX_VE_API_TOKEN"] = TOKEN
    project.env |= {f"HELM_{kind}_HOME": str(project.folder / ".helm") for kind in ("CACHE", "CONFIG", "DATA")}
    with ExitStack() as stack:
        if "libvirt" in project.config:
            SOCKET.symlink_to(stack.enter_context(Libvirtd(project.folder.parent / "libvirtd")).socket)
            stack.callback(SOCKET.unlink)
        if "addons" in project.config:
            stack.enter_context(_repository(project.folder.parent / "charts"))
        yield


@contextmanager
def _repository(folder):
    sources = [shutil.copytree(FILES / "chart", folder / f"{name}-{version}") for name, version in CHARTS]
    for source, (name, version) in zip(sources, CHARTS, strict=True):
        (source / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": name, "version": version}))
    for arguments in (["package", *sources], ["repo", "index", "."]):
        subprocess.run(["helm", *arguments], cwd=folder, check=True, capture_output=True)
    command = [sys.executable, "-um", "http.server", "--bind=127.0.0.1", REPOSITORY_PORT]
    with Daemon(command, folder / "log", cwd=folder) as server:
        server.wait_for_output("Serving HTTP")
        yield
