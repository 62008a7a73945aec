"""A config on its way to a Plan, with what several subjects need to know of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import TypeVar, TypeVarTuple

from kubewright.model.config.machines import PoolConfig, Profile
from kubewright.model.config.section import Unreadable
from kubewright.model.config.stack import StackConfig
from kubewright.model.plan import Plan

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
    def backend(self) -> str:
        if not self.config.backend:
            raise Unreadable("backend")
        return self.config.backend

    @property
    def distribution(self) -> str:
        return self.config.cluster.distribution

    @property
    def hosts(self) -> list[str]:
        section = self.config.proxmox if self.backend == "proxmox" else self.config.libvirt
        # Pulumi hands a mapping over with sorted keys, so the order in the file must not count.
        hosts = section.hosts if section else ()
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

    def profile(self, pool: PoolConfig) -> Profile:
        if pool.profile and pool.profile not in self.config.profiles:
            raise Unreadable("profile")
        return self.config.profiles[pool.profile] if pool.profile else Profile()

    def offset(self, pool: PoolConfig) -> int:
        """How far into the subnet the pool starts."""
        subnet = self.config.network.subnet
        if pool.first_address not in subnet:
            raise Unreadable("firstAddress")
        return int(pool.first_address) - int(subnet.network_address)

    def first_address6(self, pool: PoolConfig) -> IPv6Address | None:
        subnet6 = self.config.network.subnet6
        return pool.first_address6 or subnet6.network_address + self.offset(pool) if subnet6 else None
