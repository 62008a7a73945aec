"""The cascade: a node's settings are the cluster's, the pool's and its own, merged in that order.

The nearest `profile` counts, and lies just below the level that names it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

from kubewright.model.config.pools import NodeConfig
from kubewright.model.config.problems import show
from kubewright.model.config.section import BAD, Section
from kubewright.model.config.settings import Profile, Settings
from kubewright.model.merge import merge

_TYPE = object()  # under this key, an opened section remembers its class
Level = tuple[str, Any]  # its key, and its section or BAD


def read(section: Any, name: str) -> Any:
    """A key's value, or BAD where it or its section has a problem."""
    return BAD if section is BAD else vars(section).get(name, BAD)


def _open(value: Any, kind: type[Section] | None = None) -> Any:
    """What the user wrote as mappings, with no default among them."""
    if kind or (isinstance(value, Section) and not value.indivisible):
        kind = kind or type(value)
        given = [(name, it) for name, it in kind.model_fields.items() if value is BAD or name in value.model_fields_set]
        return {_TYPE: kind} | {field.alias: _open(read(value, name)) for name, field in given}
    return {key: _open(item) for key, item in value.items()} if isinstance(value, dict) else value


def _close(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    fields = {key: _close(item) for key, item in value.items() if key is not _TYPE}
    return value[_TYPE].model_construct(**fields).without_bad() if _TYPE in value else fields


def _paths(opened: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, item in opened.items() if isinstance(opened, dict) else ():
        if key is not _TYPE:
            yield (*above, key)
            yield from _paths(item, (*above, key))


def gives_settings(section: Section) -> bool:
    return not section.model_fields_set.isdisjoint(Settings.model_fields)


class Seat(NamedTuple):
    """A node, before it is spelled out."""

    name: str
    pool: str
    number: int | None  # the n of `<cluster>-<pool>-<n>`, also where the file lists such a name in place of a count
    own: NodeConfig

    @property
    def key(self) -> str:
        return f"pools.{self.pool}.nodes.{self.name}"


@dataclass(frozen=True)
class Group:
    """Nodes of one pool that have the same settings: one that has its own, or all the others."""

    pool: str
    seats: list[Seat]
    levels: list[Level]  # the farthest first
    profiles: Any

    @property
    def key(self) -> str:
        return self.levels[-1][0]

    @cached_property
    def _layers(self) -> list[tuple[str, dict[str, Any]]]:
        levels = list(self.levels)
        for place, (_, section) in reversed(list(enumerate(levels))):
            if name := read(section, "profile"):
                profile = BAD if self.profiles is BAD else self.profiles.get(name, BAD)
                levels.insert(place, (f"profiles.{show(name)}", profile))
                break
        return [(key, _open(section, Profile)) for key, section in levels]

    @cached_property
    def settings(self) -> Profile:
        """Merged. As in any section, a key that has a problem raises Unreadable."""
        return cast(Profile, _close(merge(*(layer for _, layer in self._layers))))

    @cached_property
    def _owners(self) -> dict[tuple[str, ...], str]:
        return {path: key for key, layer in self._layers for path in _paths(layer)}

    def owner(self, *path: str) -> str:
        """The key of the level that has the last word on this setting, such as `profiles.small`."""
        return self._owners.get(path, f"pools.{self.pool}")

    def nearest(self, owners: Iterable[str]) -> str:
        return max(owners, key=[key for key, _ in self._layers].index)

    def origins(self) -> dict[str, str]:
        """The owners that are not the pool, for the Plan."""
        found = {".".join(path): key for path, key in self._owners.items() if key != f"pools.{self.pool}"}
        lists = [(key, (layer.get("talos") or {}).get("patches", ())) for key, layer in self._layers]
        givers = [key for key, patches in lists for _ in patches]
        found |= {f"talos.patches.{place}": key for place, key in enumerate(givers) if key != f"pools.{self.pool}"}
        # What lies deeper in a cloud-config is the user's, and may be secret.
        return {path: found[path] for path in sorted(found) if not re.match(r"labels\.|cloudInit\..*\.", path)}

    @property
    def has_own_cards(self) -> bool:
        """Then a card's `firstAddress` is this node's, and not that of the pool's first."""
        return self.owner("nics") == self.key != f"pools.{self.pool}"
