"""A config on its way to a Plan, with what several subjects need to know of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv6Address
from typing import Any, TypeVar, TypeVarTuple

from kubewright.model.config.pools import PoolConfig
from kubewright.model.config.problems import show
from kubewright.model.config.section import BAD, Unreadable
from kubewright.model.config.stack import StackConfig
from kubewright.model.plan import Plan
from kubewright.model.planner.cascade import Group, Level, gives_settings, read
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

    def numbers(self, name: str) -> list[int]:
        """The n of each node that the pool has."""
        pool = self.config.pools[name]
        absent = {node for node, settings in pool.nodes.items() if settings.absent}
        return [n for n in range(1, pool.count + 1) if not absent or self.node_name(name, n) not in absent]

    def count(self, role: str) -> int:
        return sum(len(self.numbers(name)) for name, pool in self.config.pools.items() if pool.role == role)

    @cached_property
    def groups(self) -> list[Group]:
        """Every node is in one."""
        return [
            group for name, pool in attempt(lambda: self.config.pools.items()) for group in self._groups(name, pool)
        ]

    def _groups(self, name: str, pool: PoolConfig) -> Iterator[Group]:
        levels: list[Level] = [("cluster", read(self.config, "cluster")), (f"pools.{name}", pool)]
        profiles = read(self.config, "profiles")
        rest = dict(attempt(lambda: [(self.node_name(name, n), n) for n in self.numbers(name)]))
        own = [
            Group(name, [rest.pop(node)], [*levels, (f"pools.{name}.nodes.{node}", each)], profiles)
            for node, each in attempt(lambda: pool.nodes.items())
            if node in rest and gives_settings(each)
        ]
        if rest or not own:
            yield Group(name, list(rest.values()), levels, profiles)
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

    def offset(self, pool: PoolConfig) -> int:
        """How far into the subnet the pool starts."""
        subnet = self.config.network.subnet
        if pool.first_address not in subnet:
            raise Unreadable("firstAddress")
        return int(pool.first_address) - int(subnet.network_address)

    def first_address6(self, pool: PoolConfig) -> IPv6Address | None:
        subnet6 = self.config.network.subnet6
        return pool.first_address6 or subnet6.network_address + self.offset(pool) if subnet6 else None
