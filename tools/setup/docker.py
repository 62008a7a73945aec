"""A running Docker engine, for stacks whose machines are containers."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from kubewright.tools.setup import cache, debian, forwarding
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import as_root, run

START_SECONDS = 90


def _daemon() -> str | None:
    return shutil.which("dockerd") or shutil.which("dockerd", path="/usr/sbin:/sbin")


def _problem() -> str | None:
    """Why the engine does not answer. A client on PATH does not mean that there is one."""
    if not shutil.which("docker"):
        return "docker is not installed"
    result = subprocess.run(["docker", "version"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode == 0:
        return None
    if "permission denied" in result.stderr.lower():
        raise SetupError(
            "Docker is running, but you may not use it. Run `sudo usermod -aG docker $USER`, log in again, and retry."
        )
    return result.stderr.strip() or "docker gives no answer"


def _warn() -> None:
    if harm := forwarding.foreseen():
        say(f"Warning: {harm[0]}.\nTo keep them connected, {harm[1]}.")


def install() -> None:
    if not _daemon():
        _warn()  # installing starts it, where there is an init system
        debian.install(["docker.io", "iptables"])
    if not shutil.which("docker"):
        debian.install(["docker-cli"])  # a package of its own since Debian 13


def _start() -> str:
    """Return where the engine's log is."""
    if Path("/run/systemd/system").exists():
        say("Starting Docker with systemctl, as root")
        run(as_root(["systemctl", "start", "docker"]))
        return "`journalctl -u docker`"
    daemon, log = _daemon() or "dockerd", cache.root() / "dockerd.log"
    say(f"Starting Docker's engine as root, in the background. Its log is {log}")
    # Docker 20.10 lowers its own OOM score by default, and exits where that is not allowed.
    flags = ["--oom-score-adjust=0"] if "--oom-score-adjust" in run([daemon, "--help"]) else []
    path = f"PATH={os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    with log.open("w") as output:
        command = as_root(["env", path, "setsid", "--fork", daemon, *flags])
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd="/")
    return str(log)


def ensure() -> None:
    with cache.locked("docker"):
        if not (problem := _problem()):
            return
        for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
            if os.environ.get(name):
                raise SetupError(f"{name}={os.environ[name]}: {problem}\nStart that engine, or unset {name}.")
        if _daemon():  # otherwise `install` warns
            _warn()
        install()
        if not _problem():
            return
        log = _start()
        deadline = time.monotonic() + START_SECONDS
        while problem := _problem():
            if time.monotonic() > deadline:
                raise SetupError(f"Docker did not start within {START_SECONDS} s; see {log}\n{problem}")
            time.sleep(0.5)
