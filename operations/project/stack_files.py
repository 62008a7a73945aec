"""Stack files on disk, for commands that run without Pulumi."""

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kubewright.model.config.stack import NAMESPACE
from kubewright.model.errors import ConfigError
from kubewright.model.stack_file import MAX_CHARACTERS, TypedConfig, read_documents, read_stack_file, respellings


def stack_name(path: Path) -> str | None:
    """`lab` for Pulumi.lab.yaml."""
    found = re.fullmatch(r"Pulumi\.(.+)\.(?:ya?ml|json)", path.name, re.IGNORECASE)
    return found[1] if found else None


def name_for(path: Path) -> str:
    """The stack's name, or for a file under another name, one that can start a node's."""
    return stack_name(path) or re.sub(r"[^a-z0-9]+", "-", path.stem.lower())[:32].strip("-") or "stack"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Puts the file's name before each problem."""
    try:
        yield
    except ConfigError as error:
        raise type(error)(f"{path}: {problem}" for problem in error.problems) from None


def read_config(path: Path) -> dict[str, Any]:
    text = _text(path)
    return TypedConfig(read_stack_file(text, project_name(path.parent)), respellings(text))


def as_typed(config: Mapping[str, Any], stack: str) -> TypedConfig:
    """The config that a program was given, with what the stack's file in this folder, if any, has otherwise."""
    files = (path for path in sorted(Path().glob("Pulumi.*.*")) if stack_name(path) == stack)
    return TypedConfig(config, [found for path in files for found in respellings(_text(path))])


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError([f"cannot be read ({error.strerror}); give a stack file, such as Pulumi.dev.yaml"]) from None
    if len(data) > MAX_CHARACTERS:
        raise ConfigError([f"is larger than {MAX_CHARACTERS:,} bytes; give a stack file, such as Pulumi.dev.yaml"])
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError([f"line {line}: is not UTF-8 text; save the file as UTF-8"]) from None


def project_name(folder: Path) -> str:
    """Keys without a namespace belong to the project beside the file."""
    try:
        documents = read_documents(_text(folder / "Pulumi.yaml"))
    except ConfigError:
        return NAMESPACE
    return str(documents[0].get("name", NAMESPACE)) if documents and isinstance(documents[0], dict) else NAMESPACE
