"""The node as a Docker image, and what Docker must grant a container of it."""

import re
import subprocess
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from kubewright.tools.node_image import archives
from kubewright.tools.node_image.archives import Entry
from kubewright.tools.node_image.filesystem import rootfs
from kubewright.tools.node_image.kubernetes import CONDA_PACKAGES, VERSIONS, binary, bundle
from kubewright.tools.setup import cache, console
from kubewright.tools.setup.errors import SetupError

# With `localhost`, a missing image is never looked for on Docker Hub.
REPOSITORY = "localhost/kubewright-node"
# overlayfs cannot be stacked on overlayfs, and the kubelet measures the file system under its folder.
VOLUMES = ("/var/lib/containerd", "/var/lib/kubelet")
SETTINGS = {"Entrypoint": ["/usr/local/sbin/node-entrypoint"], "StopSignal": "SIGRTMIN+3"}
CAP_SYS_RESOURCE = 24


def prepare(version: str) -> None:
    """Downloads and builds all that `ensure` and `binary` need. Docker need not be running."""
    for name in CONDA_PACKAGES:
        binary(name, version)
    rootfs()
    bundle(version)


def ensure(version: str) -> str:
    """The tag of this version's image, which is loaded into the Docker daemon if it is not there."""
    kubernetes = bundle(version)
    return load(version, [rootfs(), kubernetes])


def for_node(version: str | None, own_image: str | None) -> str:
    """`own_image` is from the distribution's entry. Bare machines get the newest Kubernetes node's."""
    return str(resolve_name(own_image)()) if own_image else ensure(version or VERSIONS[-1])


def load(name: str, sealed: Sequence[Path]) -> str:
    layers = {archives.sealed_digest(path): path for path in sealed}
    tag = f"{REPOSITORY}:{name}-{archives.fingerprint(*layers, repr(SETTINGS))}"
    if not _is_loaded(tag):
        with cache.locked("node-image-load"):
            if not _is_loaded(tag):
                console.say(f"Loading {tag} into Docker")
                _load(archives.image([tag], layers, SETTINGS))
    return tag


def run_flags() -> list[str]:
    """Flags for `docker create`, on cgroup v1 or v2. The caller adds the name, the network and `VOLUMES`."""
    # Not --privileged: that fails where the daemon lacks a capability, and hands the host's devices to systemd.
    # Docker lifts some limits only for a capability that is named, so ALL is not enough.
    capabilities = ("ALL", "SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "SYSLOG")
    return [
        *(f"--cap-add={name}" for name in capabilities),
        *([] if _host_has(CAP_SYS_RESOURCE) else ["--cap-drop=SYS_RESOURCE"]),
        *(f"--security-opt={name}=unconfined" for name in ("seccomp", "apparmor", "systempaths")),
        "--security-opt=label=disable",
        "--device-cgroup-rule=a *:* rwm",  # a privileged pod such as kube-proxy cannot have more than its node
        "--cgroupns=private",
        "--tmpfs=/run:exec,mode=755",
        "--tmpfs=/tmp:exec,mode=1777",
        "--tty",  # gives the node a console, which `docker logs` shows
    ]


def _host_has(capability: int) -> bool:
    bounding = re.search(r"^CapBnd:\s*(\w+)", Path("/proc/self/status").read_text(), re.MULTILINE)
    return bounding is None or bool(int(bounding[1], 16) >> capability & 1)


def _is_loaded(tag: str) -> bool:
    try:
        done = subprocess.run(["docker", "images", "--quiet", tag], capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise SetupError("Docker is not installed. Run `make setup`.") from None
    if done.returncode:
        raise SetupError(f"Docker does not answer: {done.stderr.strip()}")
    return bool(done.stdout.strip())


def _load(members: dict[str, Entry]) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen(["docker", "load", "--quiet"], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as docker:
        # If Docker gives up early, its own message says why.
        with suppress(BrokenPipeError), tarfile.open(fileobj=docker.stdin, mode="w|") as tar:
            for name, entry in members.items():
                archives.add(tar, name, entry)
        output, _ = docker.communicate()
    if docker.returncode:
        raise SetupError(f"Docker could not load the node image: {output.decode(errors='replace').strip()}")
