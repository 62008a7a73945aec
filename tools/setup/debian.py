"""System packages, on Debian and its relatives."""

import shutil
import subprocess
from collections.abc import Sequence

from kubewright.tools.setup import cache
from kubewright.tools.setup.console import say
from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import as_root, run

APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3"]


def missing(packages: Sequence[str]) -> list[str]:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [package for package in packages if f"{package} installed" not in lines]


def install(packages: Sequence[str]) -> None:
    if not shutil.which("apt-get"):
        raise SetupError(f"this system has no apt-get. Install its own packages for: {', '.join(packages)}")
    if not missing(packages):
        return
    with cache.locked("apt"):
        if wanted := missing(packages):
            say(f"Installing system packages with apt-get, as root: {' '.join(wanted)}")
            try:
                run(as_root([*APT, "update"]))
            except SetupError as error:
                # One dead third-party source fails the update; the install tells whether that matters.
                say(f"Warning: {error}")
            run(as_root([*APT, "install", "--yes", "--no-install-recommends", *wanted]))
