"""What hypervisors and distributions tell the steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Something that a read-only check noticed. A blocking one stops `up` before it creates anything."""

    problem: str
    fix: str
    blocking: bool = True

    def __str__(self) -> str:
        return f"{self.problem}; {self.fix}"


@dataclass(frozen=True)
class Pending:
    """How a live node differs from the Plan, as short reasons such as "memory 2048 -> 4096 MiB"."""

    live: tuple[str, ...] = ()  # can be applied while the node works
    disruptive: tuple[str, ...] = ()  # need the node drained

    def __bool__(self) -> bool:
        return bool(self.live or self.disruptive)
