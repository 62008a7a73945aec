"""One Kubernetes version's programs, and the container images that kubeadm would otherwise pull."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kubewright.tools.node_image import archives, packages
from kubewright.tools.node_image.archives import Entry, Folder, Link
from kubewright.tools.node_image.packages import LIBRARIES
from kubewright.tools.setup import cache, conda, console, programs
from kubewright.tools.setup.errors import SetupError

VERSIONS = ("1.32.3", "1.33.4", "1.34.0", "1.34.3")
ETCD_TAG = "3.5.16-0"
# containerd's configuration is the same for every version, so every bundle carries this name too.
SANDBOX_IMAGE = "registry.k8s.io/pause:3.10"
BUSYBOX_IMAGE = "registry.k8s.io/kubewright/busybox:1"

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
ETCD = ("etcd", "etcdctl", "etcdutl")
CONDA_PACKAGES = {
    **dict.fromkeys(CONTROL_PLANE, "kubernetes-server"),
    **dict.fromkeys(("kubeadm", "kubelet", "kube-proxy"), "kubernetes-node"),
    "kubectl": "kubernetes-client",
}
LOADER = "ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Image:
    group: str
    name: str
    tags: list[str]
    files: dict[str, Entry]
    settings: dict[str, object] = field(default_factory=dict)


def binary(name: str, version: str = VERSIONS[-1]) -> Path:
    """A Kubernetes or etcd program that runs on this machine. etcd is the same for every version."""
    _check(version)
    if name in ETCD:
        return packages.installed() / "parts/usr/bin" / name
    if name not in CONDA_PACKAGES:
        raise SetupError(f"The node image has no program {name!r}. It has {', '.join([*CONDA_PACKAGES, *ETCD])}.")
    return conda.package(CONDA_PACKAGES[name], version) / "bin" / name


def bundle(version: str) -> Path:
    """A tar that, unpacked at / on a node, adds /opt/kubewright/kubernetes/VERSION."""
    _check(version)
    parts = packages.installed() / "parts"
    sources = [str(binary(name, version).relative_to(cache.root())) for name in CONDA_PACKAGES]
    coredns = programs.coredns()
    sources += [parts.parent.name, str(coredns.relative_to(cache.root()))]
    key = archives.fingerprint(*sources, Path(__file__), Path(archives.__file__))
    return cache.entry(f"node-image/bundle-{version}-{key}", partial(_build, version, parts, coredns)) / "bundle.tar"


def _check(version: str) -> None:
    if version not in VERSIONS:
        raise SetupError(f"There is no node image for Kubernetes {version}. Choose one of {', '.join(VERSIONS)}.")


def _build(version: str, parts: Path, coredns: Path, folder: Path) -> None:
    console.say(f"Packing Kubernetes {version} for the node image")
    scratch = folder / "scratch"
    scratch.mkdir()
    entries: dict[str, Entry] = {f"bin/{name}": binary(name, version) for name in ("kubeadm", "kubelet", "kubectl")}
    entries["etcd-tag"] = f"{ETCD_TAG}\n".encode()
    for image in _images(version, parts, coredns):
        layer = archives.write(scratch / "layer.tar", {"tmp": Folder(0o1777), **image.files})
        members = archives.image(image.tags, {archives.sha256(layer): layer}, image.settings)
        entries[f"images/{image.group}/{image.name}.tar"] = archives.write(scratch / f"{image.name}.tar", members)
    placed = {f"opt/kubewright/kubernetes/{version}/{name}": entry for name, entry in entries.items()}
    archives.seal(archives.write(folder / "bundle.tar", placed))
    shutil.rmtree(scratch)


def _images(version: str, parts: Path, coredns: Path) -> Iterator[Image]:
    listing = _output(binary("kubeadm", version), "config", "images", "list", f"--kubernetes-version=v{version}")
    expected = {tag.rpartition("/")[2].partition(":")[0]: tag for tag in listing.split()}

    def linked(*paths: Path) -> dict[str, Entry]:
        return {**{f"usr/local/bin/{path.name}": path for path in paths}, **_libraries(parts, paths)}

    pause_tags = sorted({expected["pause"], SANDBOX_IMAGE})
    yield Image("all", "pause", pause_tags, {"pause": parts / "usr/bin/catatonit"}, {"Entrypoint": ["/pause", "-P"]})

    yield Image("all", "coredns", [expected["coredns"]], {"coredns": coredns}, {"Entrypoint": ["/coredns"]})

    busybox = parts / "usr/bin/busybox"
    applets: dict[str, Entry] = {f"bin/{name}": Link("busybox") for name in _output(busybox, "--list").split()}
    applets |= {"bin/busybox": busybox, "etc/passwd": b"root:x:0:0::/:/bin/sh\n"}
    yield Image("all", "busybox", [BUSYBOX_IMAGE], applets, {"Cmd": ["sh"]})

    proxy = linked(binary("kube-proxy", version), *sorted((parts / "usr/sbin").iterdir()))
    extensions = sorted((parts / LIBRARIES / "xtables").iterdir())
    proxy |= {str(path.relative_to(parts)): path for path in extensions} | _libraries(parts, extensions)
    for family in ("iptables", "ip6tables"):
        proxy |= {f"usr/local/bin/{family}{verb}": Link("xtables-nft-multi") for verb in ("", "-save", "-restore")}
    yield Image("all", "kube-proxy", [expected["kube-proxy"]], proxy)

    for name in CONTROL_PLANE:
        yield Image("control-plane", name, [expected[name]], linked(binary(name, version)))
    # No etcdutl: the image that registry.k8s.io has under this tag lacks it.
    etcd = linked(binary("etcd"), binary("etcdctl"))
    yield Image("control-plane", "etcd", [f"registry.k8s.io/etcd:{ETCD_TAG}"], etcd)


def _libraries(parts: Path, binaries: Iterable[Path]) -> dict[str, Entry]:
    """What the node's own loader would load for these programs. conda-forge's need it, though ldd calls them static."""
    folder = parts / LIBRARIES
    names = {"libc.so.6"}
    for program in binaries:
        command = [str(folder / LOADER), "--inhibit-cache", "--library-path", str(folder), "--list", str(program)]
        listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        names.update(re.findall(r"^\s*(lib\S+) =>", listing, re.MULTILINE))
    return {f"lib64/{LOADER}": folder / LOADER, **{f"{LIBRARIES}/{name}": folder / name for name in names}}


def _output(program: Path, *arguments: str) -> str:
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SetupError(f"`{program.name} {' '.join(arguments)}` failed: {done.stderr.strip()}")
    return done.stdout
