"""Takes Outputs anywhere in plain nested values.

The model is pure, and its result decides which resources exist. So a component waits for its arguments, where another
would declare resources inside `apply`, which a preview does not show.
"""

import asyncio
import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from inspect import isawaitable
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from pulumi import Input, Output, Resource, RunError
from pulumi.runtime import is_dry_run
from pulumi.runtime.sync_await import _sync_await

from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.words import UNKNOWN as UNKNOWN

T = TypeVar("T")
U = TypeVar("U")


class ProgramError(ConfigError, RunError):
    """Pulumi shows a traceback for every error but a RunError."""


@contextmanager
def without_traceback() -> Iterator[None]:
    """For a component's constructor, also as its decorator."""
    try:
        yield
    except KubewrightError as error:
        raise ProgramError(error.problems if isinstance(error, ConfigError) else [str(error)]) from None


@dataclasses.dataclass(repr=False)
class Resolved(Generic[T]):
    """A value without Outputs, and what they carried. Places are dotted paths, such as `values.hosts.0`."""

    value: T
    secrets: set[str]  # the places that were secret
    unknowns: set[str]  # the places that hold a stand-in. Empty except in a preview
    resources: set[Resource]  # what the Outputs came from

    def output(self, derived: Input[U]) -> Output[U]:
        """Something made from `value`, as secret, as unknown and as dependent as the Outputs in it were."""
        known, secret = asyncio.sleep(0, not self.unknowns), asyncio.sleep(0, bool(self.secrets))
        return Output(self.resources, asyncio.sleep(0), known, secret).apply(lambda _: derived)


def within(place: str, pattern: str) -> bool:
    """Whether a place is at or below the pattern, in which `*` is any one key."""
    keys, wanted = place.split("."), pattern.split(".")
    return len(keys) >= len(wanted) and all(want in ("*", key) for key, want in zip(keys, wanted, strict=False))


def resolve(
    value: T, name: str = "", *, takes: Collection[str] = ("*",), stand_ins: Mapping[str, Any] = MappingProxyType({})
) -> Resolved[T]:
    """Waits for every Output or awaitable in mappings, lists, tuples and dataclasses, and returns a plain copy.

    Places start with `name`, if there is one. An Output may be only within a pattern of `takes`. One that a preview
    does not know may be only within a pattern of `stand_ins`, and becomes the value of the first that matches.
    Raises ConfigError, naming every other.
    """
    found = Resolved(value, set(), set(), set())
    problems = []

    def walk(item: Any, *keys: Any) -> Any:
        if isinstance(item, Output) or isawaitable(item):
            return take(Output.from_input(item), keys)
        if isinstance(item, Mapping):
            if any(isinstance(key, Output) for key in item):
                problems.append(f"{'.'.join(map(str, keys))}: has an Output as a key; give a plain one")
                return {}
            return {key: walk(each, *keys, key) for key, each in item.items()}
        if type(item) in (list, tuple):
            return type(item)(walk(each, *keys, index) for index, each in enumerate(item))
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            fields = [field.name for field in dataclasses.fields(item) if field.init]
            return dataclasses.replace(item, **{key: walk(getattr(item, key), *keys, key) for key in fields})
        return item

    def take(output: Output[Any], keys: tuple[Any, ...]) -> Any:
        place = ".".join(map(str, keys)) or "the argument"
        if not any(within(place, pattern) for pattern in takes):
            problems.append(f"{place}: is an Output, and the Plan needs this value; give a plain one")
            return None
        found.resources |= _sync_await(output.resources())
        if _sync_await(output.is_secret()):
            found.secrets.add(place)
        if _sync_await(output.is_known()):
            return walk(_sync_await(output.future()), *keys)
        found.unknowns.add(place)
        for pattern, stand_in in stand_ins.items():
            if within(place, pattern) and is_dry_run():  # `up --target` has unknowns too, and would apply it
                return stand_in
        problems.append(
            f"{place}: is not known until `up`, and the Plan needs this value; "
            "give a plain one, or first create what it comes from"
        )
        return None

    found.value = walk(value, *([name] if name else []))
    if problems:
        raise ProgramError(problems)
    return found
