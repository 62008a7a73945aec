"""Installs provider plugins into a PULUMI_HOME of the project's own."""

import os
import sys
from importlib import resources
from pathlib import Path

from kubewright.tools.setup import cache, conda, go, layout, programs, releases, versions
from kubewright.tools.setup.download import Unreachable
from kubewright.tools.setup.errors import SetupError

NAMES = ("command", "tls", "kubernetes", "proxmoxve", "libvirt")
WRAPPED = {"tls": "tls", "proxmoxve": "proxmox", "libvirt": "libvirt"}
STAND_IN = "stand-in"
# A module that runs in the plugin's place, and starts it.
ESCORTS = {"proxmoxve": "kubewright.operations.machines.proxmox.escort"}

# python3 is the first on PATH, as it is for the program itself, so one cache serves every checkout.
LAUNCHER = """#!/bin/sh
KUBEWRIGHT_PLUGIN_VERSION={version} exec python3 -P -m {arguments} "$@"
"""


def _write(path: Path, text: str, mode: int) -> None:
    if path.exists() and not path.is_symlink() and path.read_text() == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    scratch.write_text(text)
    scratch.chmod(mode)
    scratch.replace(path)


class _Slot:
    """One plugin's folder. Each method fills it one way and returns the origin to record."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.folder = folder
        self.executable = self.folder / f"pulumi-resource-{name}"

    def binary(self, path: Path, origin: str) -> str:
        if self.name == "kubernetes":  # which would leave the kubeconfig in the temporary folder
            cache.link(self.folder / "provider", path)
            launcher = (resources.files("kubewright.tools.plugins") / "kubernetes.py").read_text()
            _write(self.executable, f"#!{Path(sys.executable).resolve()} -I\n{launcher}", 0o755)
        else:
            cache.link(self.executable, path)
        return origin

    def released(self, folder: Path) -> str:
        return self.binary(folder / self.executable.name, "released")

    def _launcher(self, arguments: str) -> None:
        _write(self.executable, LAUNCHER.format(version=versions.plugin(self.name), arguments=arguments), 0o755)

    def stand_in(self, module: str) -> str:
        self._launcher(module)
        return STAND_IN

    def escorting(self, inner: "_Slot") -> None:
        self._launcher(f'{ESCORTS[self.name]} "${{0%/*}}/{inner.executable.relative_to(self.folder)}"')

    def bridged(self, provider: Path) -> str:
        cache.link(self.folder / "dynamic", go.build("bridge"))
        cache.link(self.folder / f"terraform-provider-{WRAPPED[self.name]}", provider)
        self._launcher(f'kubewright.tools.plugins.bridge {self.name} "${{0%/*}}"')
        return "wrapped provider"


def _supplied(name: str) -> Path | None:
    folder = layout.upstream()
    files = [f"pulumi-resource-{name}", *([f"terraform-provider-{WRAPPED[name]}"] if name in WRAPPED else [])]
    return next((folder / file for file in files if folder and os.access(folder / file, os.X_OK)), None)


def check_upstream() -> None:
    if layout.upstream() and not any(map(_supplied, NAMES)):
        raise SetupError(
            f"KUBEWRIGHT_UPSTREAM: {layout.upstream()} holds no executable pulumi-resource-NAME or"
            " terraform-provider-NAME. Put them there, or unset the variable."
        )


def _fill(slot: _Slot, home: str, stand_in: str | None) -> str:
    name, release = slot.name, releases.plugin(slot.name)
    if supplied := _supplied(name):
        return slot.binary(supplied, "upstream") if supplied.name == slot.executable.name else slot.bridged(supplied)
    if stand_in:
        return slot.stand_in(stand_in)
    if name == "command":
        settled = layout.plugin_origin(home, name) == STAND_IN and not release.folder.exists()
        folder = None if settled else programs.official(release, "Using Kubewright's stand-in for it.")
        return slot.released(folder) if folder else slot.stand_in("kubewright.tools.plugins.command")
    if name == "tls":
        if folder := programs.official_unless_built(release, "bridge"):
            return slot.released(folder)
        return slot.bridged(next(conda.package("terraform-provider-tls").rglob("terraform-provider-tls_v*")))
    if name == "kubernetes":
        folder = programs.official_unless_built(release, "kubernetes")
        return slot.released(folder) if folder else slot.binary(go.build("kubernetes"), "built from source")
    try:
        return slot.released(release.install())
    except Unreachable as error:
        raise SetupError(
            f"this stack needs the released {name} plugin {release.version}, which no package registry has: {error}.\n"
            f"On another machine, download {release.url(release.asset)}\n"
            "Then unpack it into a folder here, and set KUBEWRIGHT_UPSTREAM to that folder."
        ) from error


def install(home: str, name: str, stand_in: str | None = None) -> None:
    """`stand_in` is a module that serves as the plugin, unless one is supplied."""
    slot = inner = _Slot(layout.plugin_folder(home, name), name)
    if name in ESCORTS and (_supplied(name) or not stand_in):
        inner = _Slot(slot.folder / "escorted", name)
    with cache.locked(f"plugin-{name}"):
        origin = _fill(inner, home, stand_in)
        if inner is not slot:
            slot.escorting(inner)
        _write(slot.folder / "origin", f"{origin}\n", 0o644)
