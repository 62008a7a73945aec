"""Stack files on disk, for commands that run without Pulumi."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubewright.model.errors import ConfigError
from kubewright.tools.project_files import as_typed, project_of, read_config

__all__ = ["as_typed", "blaming", "name_for", "project_name", "read_config", "stack_name"]


def project_name(folder: Path) -> str:
    """Keys without a namespace belong to the project around the file."""
    return project_of(folder).name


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
