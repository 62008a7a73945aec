"""Starts Pulumi's Kubernetes provider with a temporary folder that goes when the provider does.

Each time it is configured, the provider writes its kubeconfig to a temporary file, and never deletes it. Only a
launcher can help: `destroy` and `refresh` run no program. Set-up installs a copy of this file beside `provider`, so it
imports nothing of ours.
"""

import os
import select
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def _unname(file: Path) -> None:
    """Leaves the text where the provider's `helm.v4.Chart` looks for it, but only for as long as this process lives."""
    link = file.with_name("link")
    link.unlink(missing_ok=True)
    link.symlink_to(Path("/proc/self").resolve() / "fd" / str(os.open(file, os.O_RDONLY)))
    link.replace(file)


def _watch(folder: Path, provider: int) -> None:
    os.setsid()  # Pulumi ends a plugin by killing its process group
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)  # Pulumi reads a plugin's output to its end
    while not select.select([provider], [], [], 0.05)[0]:
        for file in folder.glob("kubeconfig*") if sys.platform == "linux" else ():
            with suppress(OSError):
                if not file.is_symlink():
                    _unname(file)
    shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="kubewright-provider-"))
    ended, held = os.pipe()
    if not os.fork():
        os.close(held)
        _watch(folder, ended)
        return
    os.set_inheritable(held, True)
    provider = Path(__file__).with_name("provider")
    os.execve(provider, [str(provider), *sys.argv[1:]], os.environ | {"TMPDIR": str(folder)})


if __name__ == "__main__":
    main()
