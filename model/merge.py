"""The one deep merge, for Helm values and for the cascade of node settings. No library is shorter than this."""

from collections.abc import Mapping
from typing import Any


class Additive(tuple[Any, ...]):
    """A list that follows the one below it, where any other would replace it."""


def merge(*mappings: Mapping[str, Any]) -> dict[str, Any]:
    """As Helm merges values files: mappings key by key, while anything else, a list or null too, replaces."""
    merged: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            below = merged.get(key)
            if isinstance(value, Mapping):
                merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
            elif isinstance(value, Additive) and isinstance(below, Additive):
                merged[key] = Additive(below + value)
            else:
                merged[key] = value
    return merged
