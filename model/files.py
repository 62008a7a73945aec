"""The files that a stack names. The model does no I/O, so whoever parses a config says where they come from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Folder(Protocol):
    """The stack file's folder. Its ValueErrors finish the sentence "key: value ...", as any reader's do."""

    def text(self, path: str) -> str: ...

    def under(self, path: str) -> list[str]:
        """The YAML and JSON files in a folder and below, sorted; or the path itself, if it is a file."""


_folder: ContextVar[Folder | None] = ContextVar("folder", default=None)


@contextmanager
def reading(folder: Folder | None) -> Iterator[None]:
    token = _folder.set(folder or _folder.get())
    try:
        yield
    finally:
        _folder.reset(token)


def _current() -> Folder:
    if not (folder := _folder.get()):
        raise ValueError("names a file, and this config has no folder; give the content here")
    return folder


def named(value: object) -> str | None:
    """The path in a text that starts with `@`."""
    if not isinstance(value, str) or not value.lstrip().startswith("@"):
        return None
    if not (path := value.strip()[1:]):
        raise ValueError("names no file; give a path such as @patches/all.yaml")
    return path


def text(path: str) -> str:
    return _current().text(path)


def under(path: str) -> list[str]:
    return _current().under(path)
