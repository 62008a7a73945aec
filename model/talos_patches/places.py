"""Where each of a node's patches was written, for messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from kubewright.model.talos_patches.forms import KeyPath


@dataclass(frozen=True)
class Place:
    entry: int  # in its list in the stack file, where one entry may hold many patches
    file: str = ""  # none for a text
    line: int = 0  # none for what is written as the stack file's own YAML
    # Each key's line. Never stored.
    lines: Annotated[Mapping[KeyPath, int], Field(exclude=True)] = field(default_factory=dict)

    def at(self, path: KeyPath = ()) -> str:
        """The line of the deepest key on that path which the patch has."""
        line = next((self.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self.lines), self.line)
        return name_line(self.file, line) if line else ""


def name_line(file: str, line: int) -> str:
    return f"{file}, line {line}" if file else f"line {line} of its text"


@dataclass(frozen=True)
class Places:
    """Plans that differ only in this are equal, so moving a patch into a file starts no run."""

    each: tuple[Place, ...] = field(default=(), compare=False)


class Placed(dict[str, Any]):
    """A patch on its way through the cascade."""

    def __init__(self, patch: Mapping[str, Any], place: Place) -> None:
        super().__init__(patch)
        self.place = place
