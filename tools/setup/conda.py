"""Programs from conda-forge, pinned in conda.json and unpacked without conda."""

import json
import platform
import zipfile
from functools import cache as memoize
from pathlib import Path

import zstandard

from kubewright.tools.setup import cache, download
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError

CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"


@memoize
def _pins() -> dict[str, dict[str, dict[str, str]]]:
    pins: dict[str, dict[str, dict[str, str]]] = json.loads(Path(__file__).with_name("conda.json").read_text())
    return pins


def versions(name: str) -> list[str]:
    """The pinned versions of a package, oldest first."""
    return list(_pins()[name])


def package(name: str, version: str | None = None) -> Path:
    """Return the unpacked package, by default its newest pinned version. Its dependencies are not installed."""
    version = version or versions(name)[-1]
    if version not in versions(name):
        raise SetupError(f"{name} {version} is not on offer; choose one of {', '.join(versions(name))}")
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError(f"{name} is pinned for Linux on x86-64, not for {platform.system()} on {platform.machine()}")
    pin = _pins()[name][version]
    stem = f"{name}-{version}-{pin['build']}"

    def build(folder: Path) -> None:
        say(f"Downloading {name} {version} from conda-forge")
        path = download.save(f"{CHANNEL}/{stem}.conda", pin["sha256"], folder)
        with zipfile.ZipFile(path) as outer, outer.open(f"pkg-{stem}.tar.zst") as inner:
            download.untar(zstandard.ZstdDecompressor().stream_reader(inner), folder)
        path.unlink()

    return cache.entry(f"conda/{stem}", build)
