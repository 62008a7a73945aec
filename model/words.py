"""How sizes and lists of names read in a message."""

from collections.abc import Iterable, Sequence

UNKNOWN = "(known after up)"  # a stand-in for any text
ANEW = "put it back, or build a new cluster and move the workloads"


def size(mib: int) -> str:
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"


def either(names: Iterable[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
