"""Where each program comes from: its official release, or else package registries.

Whichever way was installed first is kept, so that a second run needs no network.
"""

import shutil
from pathlib import Path

from kubewright.model.versions import minor
from kubewright.tools.setup import cache, conda, go, layout, releases, versions
from kubewright.tools.setup.console import say
from kubewright.tools.setup.download import Unreachable


def official(release: releases.Release, instead: str) -> Path | None:
    try:
        return release.install()
    except Unreachable as error:
        say(f"The official {release.name} {release.version} is out of reach: {error}. {instead}")
        return None


def official_unless_built(release: releases.Release, program: str) -> Path | None:
    """Return the release's folder, or None if the Go program has to serve instead."""
    if go.location(program).exists() and not release.folder.exists():
        return None
    minutes = go.PROGRAMS[program].minutes
    return official(release, f"Building it from package registries takes about {minutes} minutes, once.")


def _built_pulumi() -> Path:
    host = conda.package("pulumi-sdk-python")
    engine = go.build("pulumi")

    def assemble(folder: Path) -> None:
        # Not symbolic links: Pulumi looks for its language host beside its own resolved path.
        for file in (engine, *(host / "bin").iterdir()):
            try:
                (folder / file.name).hardlink_to(file)
            except OSError:
                shutil.copy2(file, folder)

    return cache.entry(f"assembled/{engine.parent.name}-{host.name}", assemble)


def pulumi() -> None:
    release = official_unless_built(releases.pulumi(), "pulumi")
    cache.link(layout.bin_folder() / "pulumi", (release / "pulumi" if release else _built_pulumi()) / "pulumi")


def _single_file(release: releases.Release, package: str, packaged: str) -> None:
    """`packaged` is the version that conda-forge has. Once taken, it serves for all of its minor version."""
    link = layout.bin_folder() / release.name
    source = link.readlink() if link.exists() else Path()
    kept = f"/{package}-{packaged}-" in str(source) and minor(packaged) == minor(release.version)
    if kept or source.parent.name == release.folder.name:
        return
    folder = official(release, f"Taking conda-forge's build of {packaged}.") or conda.package(package, packaged) / "bin"
    cache.link(link, folder / release.name)


def kubectl() -> None:
    _single_file(releases.kubectl(), "kubernetes-client", versions.KUBECTL)


def talosctl(version: str = versions.TALOSCTL) -> None:
    _single_file(releases.talosctl(version), "talosctl", versions.TALOSCTL)


def coredns() -> Path:
    """The binary for the node image."""
    release = official_unless_built(releases.coredns(), "coredns")
    return release / "coredns" if release else go.build("coredns")
