"""Reads `talos.patches` in every form that talosctl or talhelper takes. No message repeats a value."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml
from jsonpointer import JsonPointer, JsonPointerException

from kubewright.model import files
from kubewright.model.config.documents import documents
from kubewright.model.config.problems import show
from kubewright.model.config.values import PrivateError, Sealed, SealedError, plain
from kubewright.model.merge import Additive
from kubewright.model.stack_file import read_documents
from kubewright.model.talos_patches.forms import KeyPath, is_operation
from kubewright.model.talos_patches.places import Place, Placed

_SECTIONS = {"machine", "cluster", "debug", "version", "persist"}
_NEEDS = {"add": "value", "remove": "path", "replace": "value", "move": "from", "copy": "from", "test": "value"}
_Marks = dict[KeyPath, tuple[int, Any]]  # each value's line, and the parser's event for it


def entry(value: Any) -> tuple[Placed, ...]:
    """The documents and JSON operations in one entry of the list."""
    if not isinstance(value, str):
        return tuple(_patches(value, "", {}))
    path = files.named(value)
    text = value if path is None else files.text(path)
    file = "" if path is None else show(path.removeprefix("./"))
    found = documents(text, file)
    if file and not found:  # or a file that was cut short would take its settings off every node
        raise PrivateError(f"names {file}, which holds no patch; write one there, or remove the entry")
    if not file and (not found or isinstance(found[0], str)):
        raise PrivateError('is not a Talos patch; write its YAML here, or name a file like "@patches/all.yaml"')
    marked = list(zip(found, marks_of(text), strict=True))
    # One pasted mapping is the business of `misreadings`, which spares a cluster that runs with such a value.
    if file or len(found) > 1 or isinstance(found[0], list):
        for document, marks in marked:
            _require_as_typed(document, file, marks)
    return tuple(patch for document, marks in marked for patch in _patches(document, file, marks))


def flatten(entries: Iterable[tuple[Placed, ...]]) -> Additive:
    numbered = enumerate(entries)
    return Additive(Placed(each, replace(each.place, entry=number)) for number, found in numbered for each in found)


def _patches(document: Any, file: str, marks: _Marks) -> Iterator[Placed]:
    listed = isinstance(document, list | tuple)
    for index, body in enumerate(document if listed else [document]):
        above = (str(index),) if listed else ()
        lines = {path[len(above) :]: line for path, (line, _) in marks.items() if path[: len(above)] == above}
        place = Place(0, file, lines.get((), 0), lines)
        if isinstance(body, Sealed):
            raise SealedError
        if problem := _operation_problem(body) if listed or _is_operation(body) else _document_problem(body):
            raise _mistake(place, problem, index + 1 if listed else None)
        yield Placed(plain(_unescaped(body)), place)


def _mistake(place: Place, problem: str, number: int | None = None) -> PrivateError:
    where = f"at {place.at()} " if place.line else f"at its entry {number} " if number else ""
    return PrivateError(where + problem)


def _is_operation(body: Any) -> bool:
    return isinstance(body, Mapping) and is_operation(body)


def _document_problem(body: Any) -> str | None:
    if isinstance(body, Mapping) and ("kind" in body or body.keys() <= _SECTIONS):
        return None
    if isinstance(body, Mapping) and "sops" in body:
        return "is encrypted with SOPS; write the patch in the stack file, and set its secrets with `pulumi config set`"
    return "is not a Talos patch; start it with `machine:` or `cluster:`, or give it a `kind:`"


def _operation_problem(body: Any) -> str | None:
    if not _is_operation(body):
        return "is not an operation, as a list is a JSON patch; give it `op` and `path`, or part documents with `---`"
    if any(isinstance(body.get(key), Sealed) for key in ("op", "path", "from")):
        raise SealedError
    if not isinstance(body["op"], str) or body["op"] not in _NEEDS:
        return f"has an unknown `op`; use one of {', '.join(_NEEDS)}"
    for key in dict.fromkeys(("path", _NEEDS[body["op"]])):
        if key not in body:
            return f"lacks `{key}`, which `{body['op']}` needs; add it"
        if key != "value" and not _is_pointer(body[key]):
            return (
                f"has a `{key}` that is not in the main document; write it like /machine/sysctls, with ~1 for a slash "
                "in a key, and change other documents with a merge patch"
            )
    return None


def _is_pointer(text: Any) -> bool:
    try:
        return isinstance(text, str) and bool(text) and JsonPointer(text).parts[0] in _SECTIONS
    except JsonPointerException:
        return False


def _unescaped(value: Any) -> Any:
    """talhelper substitutes variables in patches, so its users double this dollar sign."""
    if isinstance(value, Mapping):
        return {"$patch" if key == "$$patch" else key: _unescaped(each) for key, each in value.items()}
    return [_unescaped(each) for each in value] if isinstance(value, list | tuple) else value


def marks_of(text: str) -> Iterator[_Marks]:
    """For each document that is not empty."""
    events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def walk(event: Any, path: KeyPath, line: int) -> Iterator[tuple[KeyPath, tuple[int, Any]]]:
        yield path, (line + 1, event)
        count = 0
        while isinstance(event, yaml.CollectionStartEvent):
            if isinstance(child := next(events), yaml.CollectionEndEvent):
                return
            keyed = isinstance(event, yaml.MappingStartEvent)
            key, value = (getattr(child, "value", ""), next(events)) if keyed else (str(count), child)
            yield from walk(value, (*path, key), child.start_mark.line)
            count += 1

    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            first = next(events)
            empty = isinstance(first, yaml.ScalarEvent) and not first.style and first.tag != "tag:yaml.org,2002:str"
            if not (empty and first.value in ("", "~", "null", "Null", "NULL")):
                yield dict(walk(first, (), first.start_mark.line))


def _require_as_typed(document: Any, file: str, marks: _Marks) -> None:
    """talosctl would keep 1.10 as it is typed, and Pulumi decrypts nothing outside its own YAML."""
    for path, (line, event) in marks.items():
        place, typed = Place(0, file, line), getattr(event, "value", "")
        if path[-1:] == ("secure",) and _holds_sealed(document):
            raise _mistake(place, "has a `secure:` value, which only the stack file may hold; write this patch there")
        if not re.fullmatch(r"[-+.]?[0-9][\w.+-]*", typed) or event.style or event.tag:
            continue
        [read] = read_documents(typed)
        mode = typed.startswith("0o") or re.search("(?i)(mode|permissions)$", "".join(path[-1:]))
        if not isinstance(read, str) and json.dumps(read) != typed and not mode:
            raise _mistake(place, "has a number that YAML would spell otherwise, as 1.1 for 1.10; put it in quotes")


def _holds_sealed(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Sealed) or any(map(_holds_sealed, inner))
