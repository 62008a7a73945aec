"""A Docker daemon of the lab's own. Its images persist in the cache; nothing else does."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from kubewright.tools.setup import cache
from tests.lab import network
from tests.lab.lock import live
from tests.lab.namespaces import require_lab
from tests.lab.processes import Daemon

HOST = "unix:///run/docker.sock"
CGROUP = "kubewright-lab"


@contextmanager
def docker():
    require_lab()
    os.environ["DOCKER_HOST"] = HOST
    with live():
        if _answers():
            yield HOST
            return
        with network.firewall(), _start() as daemon:
            daemon.wait_until(_answers, "Docker to answer", 120)
            clean()
            try:
                yield HOST
            finally:
                clean()
                daemon.stop(grace=30)
                _remove_cgroups()
                subprocess.run(["ip", "link", "delete", "docker0"], check=True)


def _start():
    if not shutil.which("dockerd"):
        raise RuntimeError("dockerd is not installed. Run `make test`, which installs it.")
    folder = cache.root() / "lab"
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "dockerd.log"
    log.unlink(missing_ok=True)
    # The machine's own daemon.json is for its own daemon.
    config = Path("/run/dockerd.json")
    config.write_text("{}")
    _remove_cgroups()
    command = ["dockerd", f"--host={HOST}", f"--config-file={config}", f"--data-root={folder / 'docker'}"]
    command += [f"--cgroup-parent=/{CGROUP}", "--exec-opt=native.cgroupdriver=cgroupfs"]
    # Old daemons lower their score by default, which needs CAP_SYS_RESOURCE. New ones lack the flag.
    if "--oom-score-adjust" in subprocess.run(["dockerd", "--help"], capture_output=True, text=True).stdout:
        command.append("--oom-score-adjust=0")
    return Daemon(command, log)


def _answers():
    return Path("/run/docker.sock").exists() and not subprocess.run(["docker", "ps"], capture_output=True).returncode


def _docker(*args):
    return subprocess.run(["docker", *args], stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def clean():
    if containers := _docker("ps", "--all", "--quiet"):
        _docker("rm", "--force", "--volumes", *containers)
    if volumes := _docker("volume", "ls", "--quiet"):
        _docker("volume", "rm", *volumes)
    _docker("network", "prune", "--force")


def _remove_cgroups():
    """A run that was killed leaves its containers' cgroups, empty."""
    root = Path("/sys/fs/cgroup")
    for top in (root / CGROUP, *root.glob(f"*/{CGROUP}")):
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
