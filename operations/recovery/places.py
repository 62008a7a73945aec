"""Where backups are kept."""

import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO

from kubewright.model.errors import KubewrightError
from kubewright.operations.project.files import write_secret


class Place(ABC):
    """A file or a folder, which need not exist. As text it is what the user could type."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Place": ...

    @abstractmethod
    def is_folder(self) -> bool:
        """Also one that is only spelled as one."""

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Of the files right in this folder."""

    @abstractmethod
    def start(self, size: int) -> bytes:
        """The file's first bytes."""

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    @abstractmethod
    def put(self, content: IO[bytes]) -> None:
        """Whole or not at all."""

    @abstractmethod
    def delete(self) -> None: ...


class Local(Place):
    def __init__(self, given: str | Path) -> None:
        self._given, self._path = given, Path(given)

    def __str__(self) -> str:
        return str(self._path)

    def __truediv__(self, name: str) -> Place:
        return Local(self._path / name)

    def is_folder(self) -> bool:
        # `Path` drops the slash that says so.
        return os.path.basename(self._given) in ("", ".", "..") or os.path.isdir(self._given)

    def is_file(self) -> bool:
        return os.path.isfile(self._path)

    def names(self) -> list[str]:
        try:
            return [path.name for path in self._path.iterdir() if path.is_file()]
        except OSError as error:
            raise KubewrightError(f"{self}: cannot be listed ({error.strerror})") from None

    def start(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def open(self) -> IO[bytes]:
        try:
            return self._path.open("rb")
        except OSError as error:
            raise KubewrightError(f"{self}: cannot be read ({error.strerror}); give a backup file") from None

    def put(self, content: IO[bytes]) -> None:
        write_secret(self._path, content)

    def delete(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise KubewrightError(f"{self}: cannot be deleted ({error.strerror})") from None


def scheme(given: str) -> str | None:
    """`Path` would take s3://bucket/x for a file in the folder `s3:`."""
    return url[0] if (url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", given)) else None


def at(given: str) -> Place:
    if not (kind := scheme(given)):
        return Local(given)
    if kind != "s3://":  # the rest of it may hold a password
        raise KubewrightError(f"{kind}...: such URLs are not supported; give a local path, or s3://BUCKET/KEY")
    from kubewright.operations.recovery import s3  # boto3 is slow to import

    return s3.at(given)
