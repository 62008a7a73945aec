"""Turns pydantic's errors into `key: value is wrong; the fix`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubewright.model.config import foreign
from kubewright.model.config.section import Section, Stray
from kubewright.model.config.values import PrivateError, Sealed, SealedError, nearest

_SEALED = "is encrypted, and the nodes cannot be laid out without it; only `pulumi preview` can check it"


class SealedProblem(str):
    """Not a mistake: a value that only Pulumi can read."""


def show(value: Any) -> str:
    """A user's value on one short line, with no control character and no password."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None:
        return "an empty value"
    if isinstance(value, bool):
        return str(value).lower()
    text = re.sub(r"(?<=://).*@|^[^@/]*:[^@/]*@", "***@", str(value)[:2000], flags=re.DOTALL)
    text = text if len(text) <= 80 else text[:77] + "..."
    return text if re.fullmatch(r"[!-~]+", text) else json.dumps(text)


def key_of(path: Sequence[str | int]) -> str:
    """The key as `pulumi config set --path` takes it."""
    parts = []
    for part in path:
        if isinstance(part, int):
            parts.append(f"[{part}]")
        elif re.fullmatch(r"[A-Za-z0-9_-]{1,80}", part):
            parts.append(f".{part}")
        elif part != "[key]":
            parts.append(f"[{json.dumps(part[:80])}]")
    return "".join(parts).removeprefix(".")


def explain(error: ValidationError, root: type[Section]) -> Iterator[str]:
    details = error.errors(include_url=False)
    mistyped = {(*each["loc"][:-1], each["input"].guess) for each in details if isinstance(each["input"], Stray)}
    for each in details:
        if isinstance(each.get("ctx", {}).get("error"), SealedError) or isinstance(each["input"], Sealed):
            yield SealedProblem(f"{key_of(each['loc'])}: the value {_SEALED}")
        elif each["type"] != "missing" or each["loc"] not in mistyped:
            yield f"{key_of(each['loc'])}: {_sentence(each, root)}"


def _sentence(error: ErrorDetails, root: type[Section]) -> str:
    value, context = error["input"], error.get("ctx", {})
    cause = context.get("error")
    if isinstance(value, Stray):
        return f"unknown key; {_advice(error['loc'], value, root)}"
    if isinstance(cause, PrivateError):
        return f"the value {cause}"
    if cause:
        return f"{show(value)} {cause}"
    if error["type"] == "missing":
        about = _description(root, error["loc"])
        return f"is missing; add it ({about[:1].lower()}{about[1:].split('. ')[0].rstrip('.')})"
    if error["type"] == "section":
        return f"{show(value)} is not a mapping; write keys under it, such as {context['keys']}"
    if error["type"] == "dict_type":
        return f"{show(value)} is not a mapping; write each entry as `name: ...`"
    return f"{show(value)} is not accepted; {error['msg']}"


def _advice(place: Sequence[str | int], stray: Stray, root: type[Section]) -> str:
    key = str(place[-1])
    if hint := stray.hint or foreign.advice(str(place[0]), key):
        return hint
    if "." in key and key.partition(".")[0] in stray.known:
        return "nest it, or set it with `pulumi config set --path`"
    if stray.guess:
        return f"did you mean {stray.guess}?"
    homes = [path for path in _paths(root) if path.rpartition(".")[2] == key]
    homes.sort(key=lambda path: (path.replace(".NAME", "").count("."), not path.startswith("pools.")))
    if homes:
        return f"it belongs at {' or '.join(homes[:3])}"
    return f"the keys here are {', '.join(stray.known)}" if stray.known else "this section takes none"


def _inner(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_inner, get_args(annotation))), None)


def _paths(section: type[Section], prefix: str = "") -> Iterator[str]:
    for field in section.model_fields.values():
        yield f"{prefix}{field.alias}"
        if inner := _inner(field.annotation):
            named = getattr(field.annotation, "__origin__", None) is dict
            yield from _paths(inner, f"{prefix}{field.alias}{'.NAME' if named else ''}.")


def _description(root: type[Section], path: Sequence[str | int]) -> str:
    section: type[Section] | None = root
    about, is_name = "", False
    for part in path:
        if is_name or isinstance(part, int) or section is None:
            is_name = False
            continue
        field = next(field for field in section.model_fields.values() if field.alias == part)
        about, section = field.description or "", _inner(field.annotation)
        is_name = getattr(field.annotation, "__origin__", None) is dict
    return about


def pick(word: str, known: Sequence[str], otherwise: str) -> str:
    """The fix for a name that is not among the known ones."""
    guess = nearest(word, known)
    if guess and guess != word:
        return f"did you mean {show(guess)}?"
    return f"use one of {', '.join(map(show, known))}" if 0 < len(known) <= 8 else otherwise
