"""The provider plugins that Pulumi would start from here."""

import os
import shutil
from pathlib import Path

from kubewright.tools.setup import versions


def _folder(name: str) -> Path:
    home = Path(os.environ.get("PULUMI_HOME") or "~/.pulumi").expanduser()
    return home / "plugins" / f"resource-{name}-v{versions.plugin(name)}"


def is_installed(name: str) -> bool:
    return bool(shutil.which(f"pulumi-resource-{name}") or shutil.which(_folder(name) / f"pulumi-resource-{name}"))


def is_bare(name: str) -> bool:
    """Whether it runs without the escort that set-up puts before it. A stand-in has that built in."""
    folder, origin = _folder(name), _folder(name) / "origin"
    own = (folder / "escorted").is_dir() or (origin.is_file() and origin.read_text().strip() == "stand-in")
    return not own or bool(shutil.which(f"pulumi-resource-{name}"))  # one on PATH comes first


def may_be_downloaded() -> bool:
    return os.environ.get("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "").lower() not in ("1", "true")
