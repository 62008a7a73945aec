"""Which versions exist, and which go together."""

import re

Minor = tuple[int, int]

# From Talos's pkg/machinery/compatibility: the oldest and newest Kubernetes for each Talos.
# The machine config is written with the network documents that came with 1.12.
TALOS_KUBERNETES: dict[Minor, tuple[Minor, Minor]] = {
    (1, 12): ((1, 30), (1, 35)),
    (1, 13): ((1, 31), (1, 36)),
    (1, 14): ((1, 32), (1, 37)),
}
NEWEST_KUBERNETES = max(newest for _, newest in TALOS_KUBERNETES.values())


def minor(version: str) -> Minor:
    first, second, _ = order(version)[0]
    return first, second


def dotted(version: Minor) -> str:
    return f"{version[0]}.{version[1]}"


def order(version: str) -> tuple[list[int], str, list[int]]:
    """A sort key under which a release comes after its candidates. A chart's version may be as loose as `v1.20`."""
    release, _, early = version.partition("+")[0].partition("-")
    numbers, candidate = ([int(n) for n in re.findall(r"[0-9]{1,9}", part)] for part in (release, early))
    return [*numbers, 0, 0][:3], early[:1] or "~", candidate
