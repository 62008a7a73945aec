"""Official releases, each verified against the checksum list published with it."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kubewright.tools.setup import cache, download, versions
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
PLUGIN_OWNERS = {"proxmoxve": "muhlba91"}


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    place: str
    """The folder that holds `asset` and `checksums`, as host/path."""
    asset: str
    checksums: str

    @property
    def folder(self) -> Path:
        return cache.root() / "releases" / f"{self.name}-{self.version}"

    def url(self, file: str) -> str:
        mirror = os.environ.get("KUBEWRIGHT_MIRROR")
        return f"{mirror.rstrip('/')}/{self.place}/{file}" if mirror else f"https://{self.place}/{file}"

    def _checksum(self) -> str:
        for line in download.text(self.url(self.checksums)).splitlines():
            digest, _, file = line.strip().partition(" ")
            # A file that holds a single checksum may leave the name out.
            named = PurePosixPath(file.lstrip(" *")).name in (self.asset, "")
            if named and len(digest) in download.ALGORITHMS:
                return digest
        raise SetupError(f"{self.url(self.checksums)} has no checksum for {self.asset}, so it was not installed")

    def install(self) -> Path:
        """Return the folder that holds the unpacked archive, or else the program under `name`."""

        def build(folder: Path) -> None:
            checksum = self._checksum()
            say(f"Downloading {self.name} {self.version}")
            path = download.save(self.url(self.asset), checksum, folder)
            if self.asset.endswith((".tar.gz", ".tgz")):
                with path.open("rb") as archive:
                    download.untar(archive, folder)
                path.unlink()
            else:
                path.rename(folder / self.name).chmod(0o755)

        return cache.entry(f"releases/{self.folder.name}", build)


def _platform() -> tuple[str, str]:
    system, machine = platform.system().lower(), platform.machine()
    if system not in ("linux", "darwin") or machine not in ARCHITECTURES:
        raise SetupError(f"set-up supports Linux and macOS on x86-64 and Arm64, not {system} on {machine}")
    return system, ARCHITECTURES[machine]


def _github(repository: str, version: str) -> str:
    return f"github.com/{repository}/releases/download/v{version}"


def pulumi() -> Release:
    (system, architecture), version = _platform(), versions.PULUMI
    asset = f"pulumi-v{version}-{system}-{architecture.replace('amd64', 'x64')}.tar.gz"
    return Release("pulumi", version, _github("pulumi/pulumi", version), asset, f"pulumi-{version}-checksums.txt")


def plugin(name: str) -> Release:
    (system, architecture), version = _platform(), versions.plugin(name)
    place = _github(f"{PLUGIN_OWNERS.get(name, 'pulumi')}/pulumi-{name}", version)
    asset = f"pulumi-resource-{name}-v{version}-{system}-{architecture}.tar.gz"
    return Release(f"pulumi-{name}", version, place, asset, f"pulumi-{name}_{version}_checksums.txt")


def kubectl() -> Release:
    (system, architecture), version = _platform(), versions.KUBECTL
    place = f"dl.k8s.io/release/v{version}/bin/{system}/{architecture}"
    return Release("kubectl", version, place, "kubectl", "kubectl.sha256")


def talosctl(version: str = versions.TALOSCTL) -> Release:
    system, architecture = _platform()
    asset = f"talosctl-{system}-{architecture}"
    return Release("talosctl", version, _github("siderolabs/talos", version), asset, "sha256sum.txt")


def coredns() -> Release:
    version = versions.COREDNS
    asset = f"coredns_{version}_linux_{_platform()[1]}.tgz"
    return Release("coredns", version, _github("coredns/coredns", version), asset, f"{asset}.sha256")
