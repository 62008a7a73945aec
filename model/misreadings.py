"""Values that YAML reads as something else than was typed, such as 0100 for 64 and 12.0 for 12.

Only the stack file's text shows them: Pulumi hands a program the number. Reading them as typed instead would change
running clusters.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from kubewright.model.config.problems import key_of
from kubewright.model.config.stack import StackConfig, own_sections
from kubewright.model.errors import ConfigError, Mistake
from kubewright.model.plan import Plan
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.model.stack_file import Place, Respelt, read_documents

_FREE_FORM = {"values", "patches", "cloudInit", "labels", "parameters", "inline", "selector"}
_WHERE_WRITTEN = {"written", "origins"}  # of a node's patches


def mistakes(plan: Plan) -> Iterable[Mistake]:
    return plan.origins.misread


def among(found: Iterable[Respelt], config: Mapping[str, Any]) -> list[Respelt]:
    """Those that may mean something else, and that `config` holds: it need not have come from that file."""
    sections = own_sections(config)[0]
    held = []
    for each in found:
        with suppress(LookupError, TypeError, ConfigError):
            _changed(sections, each.place, each, each.read)
            held += [] if _deliberate(each) else [each]
    return held


def _message(found: Respelt) -> str:
    read = found.read if isinstance(found.read, str) else json.dumps(found.read)
    fix = "put it in quotes" + ("" if isinstance(found.read, str) else f", or write {read} if you mean that")
    return f"{key_of(found.place)}: YAML reads {found.typed} as {read}; {fix}"


def explained(problems: Iterable[str], found: Iterable[Respelt]) -> Iterator[str]:
    """A problem with a value that nobody typed gives way to its cause, unless it names that itself."""
    causes = {key_of(each.place): _message(each) for each in found}
    for problem in problems:
        told = "YAML" in problem
        yield problem if told else causes.get(problem.partition(": ")[0], problem)


def judge(
    found: Iterable[Respelt],
    config: Mapping[str, Any],
    plan: Plan,
    previous: Plan | None,
    parse: Callable[[Mapping[str, Any]], Plan],
) -> tuple[Mistake, ...]:
    """A stored Plan does not say what was typed. So a value stands if `previous` has it wherever it lands in `plan`."""
    sections = own_sections(config)[0]
    now, before = (_leaves(plan), _leaves(previous)) if previous and previous != plan else ({}, {})

    def stands(each: Respelt) -> bool:
        others = (each.read - 1, each.read + 1) if isinstance(each.read, int | float) else ("other",)
        for other in others if now else ():
            with suppress(ConfigError):
                moved = _leaves(parse(_changed(sections, each.place, each, other)))
                landed = [place for place in now if moved.get(place) != now[place]]
                return not landed or any(before.get(place) == now[place] for place in landed)
        return previous is not None

    return tuple(Mistake(_message(each), (each.place, each.typed), stands(each)) for each in found)


def _leaves(plan: Plan) -> dict[Place, str]:
    def walk(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
        if isinstance(value, dict):
            for name, each in value.items():
                yield from walk(each, (*place, name))
        elif isinstance(value, list | tuple):
            # By content and not by position, which an item before it would move.
            for each in value:
                yield from (((*at, leaf), leaf) for at, leaf in walk(each, place))
        else:
            yield place, repr(value)

    notes = dict.fromkeys(DISTRIBUTIONS, _WHERE_WRITTEN)
    nodes = {node.name: node.model_dump(exclude=notes) for node in plan.nodes}
    return dict(walk(plan.model_dump(exclude={"origins", "nodes"}) | {"nodes": nodes}, ()))


def _changed(value: Any, place: Place, found: Respelt, other: Any) -> Any:
    """A copy with `other` in that place. Raises LookupError or TypeError unless the value that was read is there."""
    if not place:
        if value != found.read:
            raise LookupError
        return other
    if isinstance(value, str):  # a pasted document
        value = read_documents(value)[0]
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    if found.is_key and len(place) == 1:
        copy[str(other)] = copy.pop(place[0])
    else:
        copy[place[0]] = _changed(copy[place[0]], place[1:], found, other)
    return copy


def _deliberate(found: Respelt) -> bool:
    """Whether the reading is what anyone who types this here must mean."""
    place, typed = found.place, found.typed
    name = str(place[-1])
    text = found.is_key or "labels" in place[-2:-1] or "taints" in place
    if isinstance(found.read, str):  # a time
        return False
    if found.read is None or isinstance(found.read, bool):
        return not text
    if text:
        return False
    octal = re.fullmatch(r"[-+]?0[0-7_]+", typed)
    if "capability" in place or (not _FREE_FORM & set(place) and name in _numeric_keys()):
        return not octal or Decimal(typed.replace("_", "")) == found.read
    if octal:
        return bool(re.search(r"(mode|permissions?|perms?|umask)$", name, re.IGNORECASE))
    return bool(_FREE_FORM & set(place) and re.fullmatch(r"0o[0-7]+|-?\.[0-9]*[1-9]|-?[0-9.]+[eE][-+][0-9]+", typed))


@cache
def _numeric_keys() -> set[str]:
    sections = StackConfig.model_json_schema()["$defs"].values()
    fields = (field for section in sections for field in section.get("properties", {}).items())
    return {name for name, schema in fields if '"integer"' in json.dumps(schema)}
