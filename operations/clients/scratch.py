"""Room for secrets and snapshots while they are in use. A kill leaves none of it in the temporary folder."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from kubewright.model.errors import KubewrightError


def place() -> str:
    """Where nameless files take up room."""
    return os.environ.get("TMPDIR") or "/var/tmp"  # /tmp is often memory


def nameless() -> IO[bytes]:
    """A file of any size, which goes when it is closed or its process dies."""
    return tempfile.TemporaryFile(dir=place())


@contextmanager
def named(file: IO[bytes]) -> Iterator[Path]:
    """A path at which this user's other processes can read a nameless file, also those that inherit nothing."""
    file.seek(0)
    file.flush()
    if sys.platform == "linux":
        yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
    else:
        with folder() as own:
            with (own / "file").open("wb") as copy:
                shutil.copyfileobj(file, copy)
            yield own / "file"


@contextmanager
def folder() -> Iterator[Path]:
    """A private folder, for a program that needs real names.

    It lies with the project's other credentials, and what a killed process left there goes at the next call.
    """
    root = Path(".kubewright/scratch").absolute()
    with ExitStack() as stack:
        try:
            root.parent.mkdir(mode=0o700, exist_ok=True)
            root.mkdir(mode=0o700, exist_ok=True)
            (root / ".gitignore").write_text("*\n")
            with _held(root):  # or another process could sweep the new folder before it is held
                for other in root.glob("in-use-*"):
                    with suppress(OSError), _held(other, fcntl.LOCK_NB):
                        shutil.rmtree(other)
                own = Path(tempfile.mkdtemp(prefix="in-use-", dir=root))
                stack.enter_context(_held(own))
        except OSError as error:
            raise KubewrightError(f"{root}: cannot be written ({error.strerror})") from None
        stack.callback(shutil.rmtree, own, ignore_errors=True)
        yield own


@contextmanager
def _held(path: Path, flags: int = 0) -> Iterator[None]:
    # A file of its own, since NFS locks only what is open for writing.
    with (path / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield
