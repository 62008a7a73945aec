"""What a node's patches say, and where each was written.

A path is a tuple of keys. That of a further document starts with its kind, and with its name if it has one.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kubewright.model.compare import KeyPath
from kubewright.model.plan import Node, Plan

DELETE = {"$patch": "delete"}


class Patch(NamedTuple):
    key: str  # such as `pools.work.talos.patches[0]`
    body: Mapping[str, Any]

    @property
    def tree(self) -> Mapping[str, Any]:
        if "kind" not in self.body:
            return self.body
        kind, name = str(self.body["kind"]), self.body.get("name")
        return {kind: {str(name): self.body} if name else self.body}

    def at(self, path: KeyPath) -> Any:
        """DELETE if it deletes this or what holds it. None if it says nothing: Talos's merge skips empty values."""
        value: Any = self.tree
        for key in path:
            value = mapping(value).get(key)
            if mapping(value).get("$patch") == "delete":
                return DELETE
        return None if value in ("", [], {}) else value


def patches_of(plan: Plan, node: Node) -> list[Patch]:
    found, lists = [], []
    for place, body in enumerate(node.talos.patches if node.talos else ()):
        lists.append(plan.key(node, f"talos.patches.{place}").rpartition(".")[0])
        found.append(Patch(f"{lists[-1]}[{lists.count(lists[-1]) - 1}]", body))
    return found


def said(patches: list[Patch], path: KeyPath) -> list[tuple[Patch, Any]]:
    """What is left of them after the merge: lists and mappings add up, while a single value or a delete replaces."""
    found: list[tuple[Patch, Any]] = []
    for patch in patches:
        if (value := patch.at(path)) is not None:
            adds = value is not DELETE and isinstance(value, list | Mapping)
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
