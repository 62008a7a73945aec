"""The image of a Slurm node in a container, which may have no route to a package mirror."""

from functools import partial
from pathlib import Path

from kubewright.tools.node_image import archives, container, filesystem, packages
from kubewright.tools.setup import cache

PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "procps", "util-linux", "mount", "netbase", "iproute2", "iptables"),
    *("openssh-server", "sudo", "curl", "ca-certificates", "python3", "cloud-init"),
    *("slurmctld", "slurmd", "slurm-client", "munge"),
)
# munge's package makes a key, which every cluster would share. A node starts only the daemon of its role.
_TIDY = (
    'rm "$1"/etc/munge/munge.key && cd "$1"/etc/systemd/system/multi-user.target.wants && '
    "rm munge.service slurmctld.service slurmd.service"
)


def _install(folder: Path) -> None:
    packages.bootstrap(folder / "packages.tar", PACKAGES, f"--customize-hook={_TIDY}")


def prepare() -> Path:
    """Builds the root file system. Docker need not be running."""
    key = archives.fingerprint(packages.SUITE, *PACKAGES, *packages.DPKG_OPTIONS, _TIDY)
    source = cache.entry(f"node-image/slurm-packages-{key}", _install) / "packages.tar"
    # The same additions as the Kubernetes node has. Its own key would have to change for a public name.
    files = filesystem._files()
    key = archives.fingerprint(key, Path(filesystem.__file__), Path(archives.__file__), *files, *files.values())
    return cache.entry(f"node-image/slurm-rootfs-{key}", partial(filesystem._build, source)) / "rootfs.tar"


def ensure() -> str:
    """The image's tag, once Docker has it."""
    return container.load("slurm", [prepare()])
