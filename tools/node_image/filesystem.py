"""The node's root file system: Debian's packages, less what is private to the build, plus `files/`."""

import re
import tarfile
from functools import partial
from pathlib import Path, PurePosixPath

from kubewright.tools.node_image import archives, packages
from kubewright.tools.node_image.archives import Entry, Folder, Link
from kubewright.tools.setup import cache

FILES = Path(__file__).with_name("files")

LEFT_OUT = re.compile(
    r"""
      etc/ssh/ssh_host_.*                                    # every node would share them
    | etc/(apt/apt.conf.d|dpkg/dpkg.cfg.d)/99mmdebstrap
    | etc/\.resolv\.conf.* | var/log/(apt/.+|.+\.log)        # these name the builder's resolver and mirror
    | usr/bin/etcd(ctl|utl)? | .*/etcd2?\.service            # etcd runs as a pod
    | usr/sbin/(nft|conntrack|ethtool) | usr/bin/catatonit   # a stock image may lack them, so nothing may need them
    | .*/nftables\.service
    | var/lib/etcd(/.*)? | etc/(default/|init\.d/|rc.\.d/...)etcd
    | etc/systemd/system/.*\.wants/(keepalived\.service|sshd-keygen\.service|e2scrub.*|apt-daily.*)
    | dev/.+
    """,
    re.VERBOSE,
)


def rootfs() -> Path:
    """A tar that boots as a container or, given a kernel, as a virtual machine. It holds no Kubernetes."""
    source = packages.installed() / "packages.tar"
    files = _files()
    key = archives.fingerprint(source.parent.name, Path(__file__), Path(archives.__file__), *files, *files.values())
    return cache.entry(f"node-image/rootfs-{key}", partial(_build, source)) / "rootfs.tar"


def _files() -> dict[str, Path]:
    return {str(path.relative_to(FILES)): path for path in sorted(FILES.rglob("*")) if path.is_file()}


def _additions() -> dict[str, Entry]:
    return {
        **_files(),
        "etc/apt/sources.list": f"deb {packages.PUBLIC_MIRROR} {packages.SUITE} main\n".encode(),
        "etc/hostname": b"localhost\n",
        "etc/machine-id": b"",
        "etc/resolv.conf": Link("../run/systemd/resolve/stub-resolv.conf"),
        "root/.ssh": Folder(0o700),
        "usr/lib/cni": Link("/opt/cni/bin"),
        "var/lib/cloud": Folder(),  # where a seed can be copied before the first boot
    }


def _build(source: Path, folder: Path) -> None:
    additions = _additions()
    present = {"."}

    def add_parents(name: str) -> None:
        for parent in map(str, reversed(PurePosixPath(name).parents)):
            if parent not in present:
                present.add(parent)
                archives.add(target, parent, Folder())
        present.add(name)

    with tarfile.open(source) as original, tarfile.open(folder / "rootfs.tar", "w") as target:
        for member in original:
            name = str(PurePosixPath(member.name))
            if name == "." or name in additions or LEFT_OUT.fullmatch(name):
                continue
            content = original.extractfile(member) if member.isreg() else None
            member.name = name.replace("usr/lib/cni/", "opt/cni/bin/")
            member.pax_headers = {key: value for key, value in member.pax_headers.items() if "xattr" in key}
            if member.islnk():
                member.linkname = member.linkname.removeprefix("./")
            add_parents(member.name)
            target.addfile(member, content)
        for name, entry in additions.items():
            add_parents(name)
            archives.add(target, name, entry)
    archives.seal(folder / "rootfs.tar")
