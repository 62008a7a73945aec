"""A bootable disk for the libvirt tests: the node image's file system, Debian's cloud kernel, and SYSLINUX.

It is tuned to boot quickly on an emulated CPU, with the kernel's mitigations off, so it is for tests only.
"""

from functools import partial
from pathlib import Path

from kubewright.tools import node_image
from kubewright.tools.node_image import archives, packages
from kubewright.tools.setup import cache, console, debian
from kubewright.tools.setup.process import as_root, run

SCRIPT = Path(__file__).with_name("assemble.sh")
BUILD_PACKAGES = ("cpio", "e2fsprogs", "fdisk", "mmdebstrap", "mtools", "qemu-utils", "syslinux", "xz-utils")
PACKAGES = ("linux-image-cloud-amd64", "systemd-timesyncd")  # what a container has no use for


def disk(kubernetes_version: str | None = None) -> Path:
    """A qcow2 file. Only the first call for any version, or for none, needs a Debian mirror."""
    kernel = cache.entry(f"vm-image/kernel-{archives.fingerprint(packages.SUITE, *PACKAGES)}", _fetch_kernel)
    layers = [node_image.rootfs(), *([node_image.bundle(kubernetes_version)] if kubernetes_version else [])]
    key = archives.fingerprint(SCRIPT, kernel.name, *(layer.parent.name for layer in layers))
    return cache.entry(f"vm-image/disk-{key}", partial(_assemble, kernel / "kernel.tar", layers)) / "disk.qcow2"


def _fetch_kernel(folder: Path) -> None:
    debian.install([*BUILD_PACKAGES, "debian-archive-keyring"])
    console.say("Fetching a kernel for the test machines")
    keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    options = ["--variant=extract", f"--include={','.join(PACKAGES)}", "--aptopt=Acquire::Retries 3"]
    source = f"deb {keyring} {packages.mirror()} {packages.SUITE} main"
    run(as_root(["mmdebstrap", *options, packages.SUITE, str(folder / "kernel.tar"), source]))


def _assemble(kernel: Path, layers: list[Path], folder: Path) -> None:
    debian.install(BUILD_PACKAGES)
    console.say("Building a disk for the test machines")
    run(as_root(["sh", str(SCRIPT), str(kernel), *map(str, layers)]), cwd=folder)
