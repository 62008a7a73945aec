"""What a node's patches say, whatever their form, and where each was written."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches.forms import DELETE as DELETE
from kubewright.model.talos_patches.forms import KeyPath, is_operation, nested, written
from kubewright.model.talos_patches.places import Place


class Patch(NamedTuple):
    key: str  # such as `pools.work.talos.patches[0]`
    body: Mapping[str, Any]
    place: Place | None = None

    @property
    def tree(self) -> Mapping[str, Any]:
        write = written(self.body)
        return mapping(write and nested(write.path, write.value))

    def replaces(self, path: KeyPath) -> bool:
        """Whether it is a JSON operation after which nothing is left there that it does not bring itself."""
        write = written(self.body)
        return bool(write and write.whole and path[: len(write.path)] == write.path)

    def at(self, path: KeyPath) -> Any:
        """DELETE if it deletes this or what holds it. None if it says nothing: Talos's merge skips empty values."""
        value: Any = self.tree
        for key in path:
            value = mapping(value).get(key)
            if mapping(value).get("$patch") == "delete":
                return DELETE
        if value in (None, "", [], {}):
            return DELETE if self.replaces(path) else None
        return value

    def where(self, path: KeyPath = (), entry: Any = None) -> str:
        """Its key and, in a file or a text, the line of that setting, or of that entry in its list."""
        if is_operation(self.body):
            path = ()
        elif write := written(self.body):
            listed = items(self.at(path))
            path = (*path[len(write.path) :], *([str(listed.index(entry))] if entry in listed else []))
        line = self.place and self.place.at(path)
        return f"{self.key}: {line}" if line else self.key


def patches_of(plan: Plan, node: Node) -> list[Patch]:
    found, lists = [], []
    pairs = zip_longest(node.talos.patches, node.talos.written.each) if node.talos else ()
    for number, (body, place) in enumerate(pairs):
        if body is not None:
            lists.append(plan.key(node, f"talos.patches.{number}").rpartition(".")[0])
            found.append(Patch(f"{lists[-1]}[{place.entry if place else lists.count(lists[-1]) - 1}]", body, place))
    return found


def said(patches: list[Patch], path: KeyPath) -> list[tuple[Patch, Any]]:
    """What is left of them after the merge: lists and mappings add up, while a single value or a delete replaces."""
    found: list[tuple[Patch, Any]] = []
    for patch in patches:
        if (value := patch.at(path)) is not None:
            adds = value is not DELETE and isinstance(value, list | Mapping) and not patch.replaces(path)
            found = [*(found if adds else ()), (patch, value)]
    return found


def entries(patches: list[Patch], path: KeyPath) -> Iterator[tuple[Patch, Mapping[str, Any]]]:
    """The mappings in a list."""
    for patch, value in said(patches, path):
        yield from ((patch, each) for each in items(value) if isinstance(each, Mapping) and "$patch" not in each)


def keys(patches: list[Patch], path: KeyPath) -> list[str]:
    return sorted({key for _, value in said(patches, path) for key in mapping(value)} - {"$patch"})


def mapping(value: Any) -> Mapping[str, Any]:
    """A patch may hold anything anywhere. talosctl is the judge of types."""
    return value if isinstance(value, Mapping) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """A list's entries have the list's path."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from leaves(each, (*path, key))
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, path)
    else:
        yield path, value


def dotted(text: str) -> KeyPath:
    return tuple(text.split("."))
