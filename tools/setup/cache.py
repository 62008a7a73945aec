"""The tool cache, shared by every checkout and project of one user."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from kubewright.tools.setup.errors import SetupError


def root() -> Path:
    return Path(os.environ.get("KUBEWRIGHT_CACHE") or "~/.cache/kubewright").expanduser().absolute()


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Exclude other threads and processes. The kernel drops the lock when its holder dies."""
    path = root() / "locks" / quote(name, safe="")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.open("a")
    except OSError as error:
        raise SetupError(
            f"cannot write to the cache {root()}: {error.strerror}. Set KUBEWRIGHT_CACHE to a folder of yours."
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(name: str, build: Callable[[Path], object]) -> Path:
    """Return the cache's folder `name`, which `build` fills once. It is there whole or not at all."""
    folder = root() / name
    if folder.exists():
        return folder
    with locked(name):
        if not folder.exists():
            scratch = folder.with_name(f".{folder.name}.partial")
            shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
            scratch.mkdir(parents=True)
            try:
                build(scratch)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return folder


def link(path: Path, target: Path) -> None:
    """Point `path` at `target`, with no moment at which it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Relative, so that the cache can be moved or restored elsewhere.
    relative = Path(os.path.relpath(target, path.parent))
    if path.is_symlink() and path.readlink() == relative:
        return
    with locked("links"):
        scratch = path.with_name(f".{path.name}.partial")
        scratch.unlink(missing_ok=True)
        scratch.symlink_to(relative)
        scratch.replace(path)
