"""The folders of the cache that end up in the environment."""

import hashlib
import os
from pathlib import Path

from kubewright.tools.setup import cache, versions


def _toolchain() -> Path:
    return cache.root() / f"pulumi-{versions.PULUMI}"


def bin_folder() -> Path:
    return _toolchain() / "bin"


def upstream() -> Path | None:
    """The folder of plugins or providers that the user supplies."""
    folder = os.environ.get("KUBEWRIGHT_UPSTREAM")
    return Path(folder).expanduser().resolve() if folder else None


def pulumi_home(home: str) -> Path:
    """Never ~/.pulumi: a stand-in must not serve the user's other projects, nor one made for tests a real stack."""
    folder = upstream()
    suffix = f"-upstream-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}" if folder else ""
    return _toolchain() / f"{home}{suffix}"


def plugin_folder(home: str, name: str) -> Path:
    return pulumi_home(home) / "plugins" / f"resource-{name}-v{versions.plugin(name)}"


def plugin_origin(home: str, name: str) -> str | None:
    """Which kind of plugin is installed, if any."""
    record = plugin_folder(home, name) / "origin"
    return record.read_text().strip() if record.exists() else None
