"""Debian 13's packages, put into a tar by mmdebstrap. No other part of the root file system needs a network."""

import platform
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

from kubewright.tools.node_image import archives
from kubewright.tools.setup import cache, console, debian
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import as_root

SUITE = "trixie"
PUBLIC_MIRROR = "http://deb.debian.org/debian"
LIBRARIES = "usr/lib/x86_64-linux-gnu"

PACKAGES = (
    *("systemd", "systemd-sysv", "systemd-resolved", "dbus", "udev", "kmod", "procps", "util-linux", "mount"),
    *("openssh-server", "sudo", "curl", "ca-certificates", "python3"),
    *("containerd", "runc", "containernetworking-plugins"),
    *("netbase", "iptables", "nftables", "conntrack", "iproute2", "iputils-ping", "ethtool", "keepalived"),
    *("cloud-init", "netplan.io", "cloud-guest-utils", "e2fsprogs", "fdisk"),
    *("etcd-server", "etcd-client", "catatonit", "busybox-static"),  # for the container images
)
DPKG_OPTIONS = (
    "path-exclude=/usr/share/man/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/*/copyright",
    "force-unsafe-io",
)
PROGRAMS = (
    *(f"usr/bin/{name}" for name in ("etcd", "etcdctl", "etcdutl", "catatonit", "busybox")),
    *(f"usr/sbin/{name}" for name in ("xtables-nft-multi", "nft", "conntrack")),
)


def mirror() -> str:
    """The Debian mirror that this machine's apt uses, or the public one."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    try:
        found = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    except FileNotFoundError:
        found = []
    return found[0].rstrip("/") if found else PUBLIC_MIRROR


def installed() -> Path:
    """A folder with `packages.tar`, and under `parts/` the programs and libraries that go into container images."""
    key = archives.fingerprint(SUITE, *PACKAGES, *DPKG_OPTIONS, *PROGRAMS)
    return cache.entry(f"node-image/packages-{key}", _build)


def _build(folder: Path) -> None:
    bootstrap(folder / "packages.tar", PACKAGES)
    _take_parts(folder)


def bootstrap(target: Path, names: Sequence[str], *options: str) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError(f"The node image is built on x86-64 Linux only; this is {platform.platform()}.")
    debian.install(["mmdebstrap", "debian-archive-keyring"])
    console.say("Building the node's Debian 13 file system (about 2 minutes, once)")
    command = [
        *("mmdebstrap", "--variant=minbase", "--format=tar", f"--include={','.join(names)}", *options),
        "--aptopt=Acquire::Retries 3",
        *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
        *(SUITE, "-", f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror()} {SUITE} main"),
    ]
    with target.open("wb") as output:
        done = subprocess.run(
            as_root(command), stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, check=False
        )
    if done.returncode:
        tail = "\n".join(done.stderr.decode(errors="replace").splitlines()[-15:])
        raise SetupError(f"mmdebstrap could not build the node's file system. It needs a Debian mirror.\n{tail}")


def _take_parts(folder: Path) -> None:
    with tarfile.open(folder / "packages.tar") as tar:
        for member in tar:
            path = Path(member.name)
            library = str(path.parent) in (LIBRARIES, f"{LIBRARIES}/xtables") and ".so" in path.name
            if not (library or str(path) in PROGRAMS):
                continue
            target = folder / "parts" / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                target.symlink_to(Path(member.linkname).name)
            elif content := tar.extractfile(member):
                target.write_bytes(content.read())
                target.chmod(0o755)
