"""A release's merged values, as the rules ask about them."""

from dataclasses import dataclass
from typing import Any

from kubewright.model.addons.values import Values, lookup
from kubewright.model.config.values import Sealed
from kubewright.model.errors import Mistake
from kubewright.model.words import UNKNOWN


class HiddenError(Exception):
    """A value is encrypted, or an Output that a preview does not know. `up` sees it, and checks it then."""


@dataclass(frozen=True)
class ReleaseValues:
    key: str  # of the add-on, in the stack file
    merged: Values

    def get(self, path: str, default: Any = None) -> Any:
        parts = path.split(".")
        above = (lookup(self.merged, ".".join(parts[:end])) for end in range(1, len(parts)))
        value = lookup(self.merged, path, default)
        if UNKNOWN in self.merged or _hides(value) or any(_hides(each) for each in above if isinstance(each, str)):
            raise HiddenError
        return value

    def on(self, path: str, default: bool = False) -> bool:
        return str(self.get(path, default)).lower() == "true"

    def items(self, path: str) -> list[Any]:
        found = self.get(path)
        return found if isinstance(found, list) else []

    def wrong(self, path: str, problem: str) -> Mistake:
        """The message repeats no text of the user's, which may be a secret."""
        value = lookup(self.merged, path)
        shown = f"{str(value).lower()} " if isinstance(value, bool) else ""
        return Mistake(f"{self.key}.values.{path}: {shown}{problem}", (self.key, path, value))


def _hides(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_hides, value))
    return isinstance(value, Sealed) or value == UNKNOWN
