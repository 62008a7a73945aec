"""An entry of `kubeadm.patches` as documents, each with the lines that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from kubewright.model import files
from kubewright.model.config.documents import documents
from kubewright.model.config.values import PrivateError, plain
from kubewright.model.kubeadm_patches.merging import FLAGS, NAMED_LISTS, Document

KeyPath = tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    documents: list[Document]
    file: str = ""
    lines: tuple[dict[str, int], ...] = ()  # of each document, by dotted path


def read(value: Any) -> Entry:
    path = files.named(value)
    text = files.text(path) if path else value
    found = documents(text, path or "") if isinstance(text, str) else [value]
    if not found or not all(hasattr(each, "keys") for each in found):
        fault = ValueError if path else PrivateError
        raise fault('is not a patch; give mappings that each have a `kind`, here or in a file named as "@path"')
    bodies = [_spelled_out(plain(each)) for each in found]
    if not path:
        return Entry(bodies)
    trees = (tree for tree in yaml.compose_all(text, yaml.SafeLoader) if isinstance(tree, yaml.MappingNode))
    return Entry(bodies, path, tuple({"": tree.start_mark.line + 1} | dict(_lines(tree, ())) for tree in trees))


def _spelled_out(value: Any, key: str = "") -> Any:
    """Flags may be a mapping, as older kubeadm had them, and their values unquoted."""
    if key in FLAGS and isinstance(value, dict):
        value = [{"name": name, "value": each} for name, each in value.items()]
    if isinstance(value, dict):
        return {name: _spelled_out(each, name) for name, each in value.items()}
    if key in (*FLAGS, "extraEnvs") and isinstance(value, list):
        return [_as_text(each) for each in value]
    return value


def _as_text(entry: Any) -> Any:
    unquoted = isinstance(entry, dict) and isinstance(entry.get("value"), int)
    return entry | {"value": str(entry["value"]).lower()} if unquoted else entry


def _lines(tree: yaml.Node, above: KeyPath) -> Iterator[tuple[str, int]]:
    children: list[tuple[str, yaml.Node, yaml.Node]] = []
    if isinstance(tree, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in tree.value]
    elif isinstance(tree, yaml.SequenceNode):
        for number, item in enumerate(tree.value):
            pairs = item.value if isinstance(item, yaml.MappingNode) and above[-1] in NAMED_LISTS else ()
            children.append((next((str(v.value) for k, v in pairs if k.value == "name"), str(number)), item, item))
    for name, start, child in children:
        yield ".".join((*above, name)), start.start_mark.line + 1
        yield from _lines(child, (*above, name))
