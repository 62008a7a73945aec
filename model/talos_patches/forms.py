"""The two forms of a patch in the Plan: a document for Talos to merge, and one operation of a JSON patch.

A path is a tuple of keys. That of a further document starts with its kind, and with its name if it has one.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jsonpointer import JsonPointer

KeyPath = tuple[str, ...]
DELETE = {"$patch": "delete"}
# The sections of `machine` that hold something before any patch, and those of `cluster` that do not.
_FILLED = {"ca", "certSANs", "kubelet", "install", "features", "nodeLabels", "disks"}
_EMPTY = {"inlineManifests", "extraManifests", "extraManifestHeaders"}


class Write(NamedTuple):
    path: KeyPath
    value: Any
    whole: bool  # it takes the place of all that was there, where a merge would add to it


def is_operation(patch: Mapping[str, Any]) -> bool:
    return "op" in patch and "kind" not in patch


def pointed(pointer: str) -> tuple[KeyPath, KeyPath]:
    """A JSON pointer's keys before it enters a list, and the rest."""
    parts = tuple(JsonPointer(pointer).parts)
    end = next((place for place, part in enumerate(parts) if part == "-" or part.isdecimal()), len(parts))
    return parts[:end], parts[end:]


def written(patch: Mapping[str, Any]) -> Write | None:
    """What a patch does, as far as that shows without the config. `blind` has the rest."""
    if "kind" in patch:
        return Write((str(patch["kind"]), *([str(patch["name"])] if patch.get("name") else [])), patch, whole=False)
    if not is_operation(patch):
        return Write((), patch, whole=False)
    verb = patch["op"]
    path, inside = pointed(patch["from" if verb == "move" else "path"])
    if verb in ("remove", "move") and not inside:
        return Write(path, DELETE, whole=True)
    if verb in ("add", "replace") and not inside:
        return Write(path, patch["value"], whole=True)
    return Write(path, [patch["value"]], whole=False) if verb == "add" and len(inside) == 1 else None


def blind(patch: Mapping[str, Any]) -> list[KeyPath]:
    """Where an operation leaves what only the config can tell: it edits a list's entry, or takes a value from there."""
    if not is_operation(patch) or patch["op"] == "test":
        return []
    target = [pointed(patch["path"])[0]]
    if patch["op"] == "move":
        return target + ([] if written(patch) else [pointed(patch["from"])[0]])
    return [] if written(patch) else target


def nested(path: Iterable[str], value: Any) -> Any:
    for key in reversed(tuple(path)):
        value = {key: value}
    return value


def outcome(patches: Iterable[Mapping[str, Any]]) -> dict[KeyPath, Any]:
    """What they leave of each setting that they touch. Equal for two lists that only say it in other words."""
    found: dict[KeyPath, Any] = {}

    def clear(path: KeyPath, mark: bool) -> None:
        for each in [each for each in found if each[: len(path)] == path]:
            del found[each]
        if mark and _may_be_generated(path):
            found[(*path, "$patch")] = "delete"

    for patch in patches:
        if write := written(patch):
            if write.whole:
                clear(write.path, mark=isinstance(write.value, Mapping | list))
            for path, value in _settings(write.value, write.path):
                if isinstance(value, Mapping) and value:
                    clear(path, mark=True)
                elif isinstance(value, list) and isinstance(found.get(path), list):
                    found[path] = [*found[path], *value]
                else:
                    clear(path, mark=False)
                    found[path] = value
        for path in blind(patch):
            found[(*path, "$patch")] = [found.get((*path, "$patch")), patch]
    return found


def _settings(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, Mapping) and (value or len(path) < 2) and value.get("$patch") != "delete":
        for key, item in value.items():
            yield from _settings(item, (*path, key))
    else:
        yield path, value


def _may_be_generated(path: KeyPath) -> bool:
    section, key = (*path, "")[:2]
    return not key or (key in _FILLED if section == "machine" else key not in _EMPTY)
