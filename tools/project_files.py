"""A project's files on disk: a stack file, the config in Pulumi.yaml, and the files that these name."""

import codecs
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubewright.model.errors import ConfigError
from kubewright.model.project_file import ProjectFile, read_project_file
from kubewright.model.stack_file import MAX_CHARACTERS, TypedConfig, read_stack_file, respellings

MAX_FILES = 1000  # in one folder of manifests
_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")


def _text(path: Path, fix: str) -> str:
    """With plain line ends, so that a checkout on Windows gives the same Plan. Raises ValueError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror}); {fix}") from None
    if len(data) > MAX_CHARACTERS:
        raise ValueError(f"is larger than {MAX_CHARACTERS:,} bytes; {fix}")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n")


def _stack_text(path: Path) -> str:
    try:
        return _text(path, "give a stack file, such as Pulumi.dev.yaml")
    except ValueError as error:
        raise ConfigError([str(error)]) from None


def project_file(folder: Path) -> Path | None:
    """That of the nearest project, as Pulumi finds it."""
    folder = folder.resolve()
    return next(
        (at / name for at in (folder, *folder.parents) for name in _PROJECT_FILES if (at / name).is_file()), None
    )


def project_of(folder: Path) -> ProjectFile:
    if not (path := project_file(folder)):
        return ProjectFile()
    try:
        return read_project_file(_stack_text(path))
    except ConfigError as error:
        raise ConfigError(f"{path.name}: {problem}" for problem in error.problems) from None


def stack_folder() -> Path:
    """Where the project around the working directory keeps its stack files."""
    path = project_file(Path())
    return path.parent / project_of(Path()).stack_folder if path else Path()


@dataclass
class OnDisk:
    """Serves the files that a stack in `folder` names, and none from outside its project."""

    folder: Path
    # For a lone copy of an old stack file: where a file that is not beside it is read.
    instead: "OnDisk | None" = None
    asked: set[Path] = field(default_factory=set)  # also those that turned out to be missing
    borrowed: set[str] = field(default_factory=set)

    def _find(self, path: str) -> Path:
        if not path or "\0" in path:
            raise ValueError("names no file; give a path such as patches/all.yaml")
        if "\\" in path:
            raise ValueError("has a backslash; write the path with forward slashes")
        project = project_file(self.folder)
        root, found = project.parent if project else self.folder.resolve(), Path(os.path.realpath(self.folder / path))
        if Path(path).is_absolute() or path.startswith("~"):
            raise ValueError("is not a relative path; give it from the stack file's folder, inside the project")
        if not found.is_relative_to(root):
            raise ValueError("lies outside the project; move the file into it, so that it is kept with the stack file")
        self.asked |= {found, Path(os.path.normpath(self.folder.resolve() / path))}
        if os.path.exists(found):
            return found
        if not self.instead:
            raise ValueError("does not exist; paths start at the stack file's folder")
        self.borrowed.add(path)
        return self.instead._find(path)

    def text(self, path: str) -> str:
        if not (found := self._find(path)).is_file():
            raise ValueError("is not a plain file; name one file")
        return _text(found, "name a text file within that limit that you can read")

    def under(self, path: str) -> list[str]:
        if not (top := self._find(path)).is_dir():
            return [path]
        names = []
        for file in top.rglob("*"):
            inner = file.relative_to(top)
            if file.suffix.lower() in (".yaml", ".yml", ".json") and not any(it[0] == "." for it in inner.parts):
                names.append((Path(path) / inner).as_posix())
            if len(names) > MAX_FILES:
                raise ValueError(f"holds more than {MAX_FILES} YAML files; name a smaller folder")
        if not names:
            raise ValueError("holds no .yaml, .yml or .json file; add one, or remove it here")
        return sorted(names)


class ThisProject:
    """The files of the project around the working directory, which is not looked at until one is asked for."""

    def text(self, path: str) -> str:
        return OnDisk(stack_folder()).text(path)

    def under(self, path: str) -> list[str]:
        return OnDisk(stack_folder()).under(path)


def read_config(path: Path, folder: OnDisk | None = None) -> TypedConfig:
    """A stack file over its project's shared config. A lone copy takes that of `folder.instead`."""
    folder = folder or OnDisk(path.parent)
    text = _stack_text(path)
    project = project_of(folder.instead.folder if folder.instead and not project_file(path.parent) else path.parent)
    config = project.under(read_stack_file(text, project.name, may_be_empty=bool(project.config)))
    return TypedConfig(config, [*project.respelt, *respellings(text)], folder)


def as_typed(config: Mapping[str, Any], stack: str) -> TypedConfig:
    """The config that Pulumi gave, with what the files of this project, if any, have otherwise."""
    folder = stack_folder()
    texts = [
        _stack_text(path) for end in ("yaml", "yml", "json") if (path := folder / f"Pulumi.{stack}.{end}").exists()
    ]
    respelt = [*project_of(Path()).respelt, *(found for text in texts for found in respellings(text))]
    return TypedConfig(config, respelt, OnDisk(folder))
