"""Files that hold credentials."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

from kubewright.model.errors import KubewrightError


def own_folder(project: Path = Path()) -> Path:
    """The project's folder for credentials, which git ignores."""
    folder = (project / ".kubewright").absolute()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise KubewrightError(f"{folder}: cannot be written ({error.strerror})") from None
    return folder


def write_secret(path: Path, data: str | bytes | IO[bytes]) -> None:
    """With mode 0600, whole or not at all. A symbolic link stays, and its target is written."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise KubewrightError(f"{path}: is not a regular file; give a file's name")
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            scratch = Path(folder, target.name)
            scratch.touch(0o600)
            with scratch.open("wb") as file:
                if isinstance(data, str | bytes):
                    file.write(data.encode() if isinstance(data, str) else data)
                else:
                    shutil.copyfileobj(data, file)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(target)
    except OSError as error:
        raise KubewrightError(f"{path}: cannot be written ({error.strerror}); choose another place") from None
