"""Which hosts etcd cannot do without."""

from collections import Counter
from collections.abc import Iterator, Sequence

SPREAD = "spread them over three hosts if you have them"


def quorum_risks(hosts: Sequence[str | None]) -> Iterator[str]:
    """`hosts` has one entry for each control plane. With fewer than three, no placement would help."""
    for host, count in Counter(hosts).items():
        if host and len(hosts) > 2 and 2 * count >= len(hosts):
            yield f"{host} holds {count} of {len(hosts)} control planes, so etcd loses its quorum when that host fails"
