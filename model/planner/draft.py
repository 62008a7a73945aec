"""A config on its way to a Plan, with what several subjects need to know of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, TypeVarTuple

from kubewright.model.config.pools import NodeConfig, PoolConfig
from kubewright.model.config.problems import show
from kubewright.model.config.section import BAD, Unreadable
from kubewright.model.config.stack import StackConfig
from kubewright.model.plan import Node, Plan
from kubewright.model.planner.cascade import Group, Level, Seat, gives_settings, read
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, BackendSpec, DistributionSpec

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def attempt(check: Callable[[*Arguments], Iterable[T]], *arguments: *Arguments) -> Iterator[T]:
    """What a check finds before it meets a key that is itself bad."""
    with suppress(Unreadable):
        yield from check(*arguments)


@dataclass(frozen=True)
class Draft:
    config: StackConfig
    stack: str
    previous: Plan | None
    _seats: dict[str, list[Seat]] = field(default_factory=dict, init=False, compare=False)

    @property
    def name(self) -> str:
        return self.config.cluster.name or self.stack.rpartition("/")[2]

    @property
    def backends(self) -> list[str]:
        return [name for name in BACKENDS if name in self.config.model_fields_set]

    @property
    def backend(self) -> BackendSpec:
        if len(self.backends) != 1:
            raise Unreadable("backend")
        return BACKENDS[self.backends[0]]

    @property
    def distribution(self) -> DistributionSpec:
        return DISTRIBUTIONS[self.config.cluster.distribution]

    @property
    def hosts(self) -> list[str]:
        # Pulumi hands a mapping over with sorted keys, so the order in the file must not count.
        hosts = getattr(self.config, self.backend.name).hosts if self.backend.takes("hosts") else ()
        return sorted(hosts) if isinstance(hosts, dict) else list(dict.fromkeys(hosts))

    def node_name(self, pool: str, number: int) -> str:
        return f"{self.name}-{pool}-{number}"

    def number(self, pool: str, node: str) -> int | None:
        found = re.fullmatch(rf"{re.escape(self.name)}-{re.escape(pool)}-([1-9][0-9]{{0,3}})", node)
        return int(found[1]) if found else None

    def seats(self, name: str) -> list[Seat]:
        """The nodes that the pool has, in the Plan's order."""
        if name not in self._seats:
            self._seats[name] = self._read_seats(name)
        return self._seats[name]

    def _read_seats(self, name: str) -> list[Seat]:
        pool = self.config.pools[name]
        size, plain = pool.size, NodeConfig()
        if pool.count is None:
            found = [Seat(node, name, self.number(name, node), own) for node, own in pool.nodes.items()]
            found.sort(key=lambda seat: (seat.number is None, seat.number, seat.name))
        else:
            names = {number: self.node_name(name, number) for number in range(1, size + 1)}
            found = [Seat(node, name, number, pool.nodes.get(node, plain)) for number, node in names.items()]
        return [seat for seat in found if not seat.own.absent]

    @property
    def all_seats(self) -> list[Seat]:
        return [seat for name in sorted(self.config.pools) for seat in self.seats(name)]

    def count(self, role: str) -> int:
        return sum(len(self.seats(name)) for name, pool in self.config.pools.items() if pool.role == role)

    @cached_property
    def before(self) -> dict[str, Node]:
        return {node.name: node for node in self.previous.nodes} if self.previous else {}

    @cached_property
    def groups(self) -> list[Group]:
        """Every node is in one."""
        return [
            group for name, pool in attempt(lambda: self.config.pools.items()) for group in self._groups(name, pool)
        ]

    def _groups(self, name: str, pool: PoolConfig) -> Iterator[Group]:
        levels: list[Level] = [("cluster", read(self.config, "cluster")), (f"pools.{name}", pool)]
        profiles = read(self.config, "profiles")
        seats = list(attempt(self.seats, name))
        own = [Group(name, [it], [*levels, (it.key, it.own)], profiles) for it in seats if gives_settings(it.own)]
        rest = [seat for seat in seats if not gives_settings(seat.own)]
        # Where the nodes cannot be read, they may have what the pool lacks.
        if rest or not (own or (read(pool, "nodes") and read(pool, "count") is None)):
            yield Group(name, rest, levels, profiles)
        yield from own

    @cached_property
    def levels(self) -> dict[str, Any]:
        """Each section that holds node settings, by its key. A profile counts once something names it."""
        found: dict[str, Any] = dict(attempt(lambda: [("cluster", self.config.cluster)]))
        for name, pool in attempt(lambda: self.config.pools.items()):
            found[f"pools.{name}"] = pool
            if (nodes := read(pool, "nodes")) is not BAD:
                found |= {f"pools.{name}.nodes.{node}": each for node, each in nodes.items()}
        named = {read(section, "profile") for section in found.values()}
        profiles = attempt(lambda: self.config.profiles.items())
        return found | {f"profiles.{show(name)}": each for name, each in profiles if name in named}
