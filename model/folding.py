"""The list of changes for one screen: like changes share a line."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from kubewright.model.change import Change

# What tells like nodes apart in a reason: an address, or a host.
_OWN = re.compile(r"(\d+\.\d+\.\d+\.\d+|(?<= on )[\w.-]+)")


def _stem(name: str) -> str:
    return name.rpartition("-")[0]


def names(given: Sequence[str]) -> str:
    """`lab-work-{1..3,7}`, of names that differ only in their last part."""
    if len(given) == 1:
        return given[0]
    ends = [name.rpartition("-")[2] for name in given]
    numbers = sorted(int(end) for end in ends if re.fullmatch(r"[1-9]\d*", end))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
    parts = [f"{run[0]}..{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs]
    return f"{_stem(given[0])}-{{{','.join([*parts, *(end for end in ends if end not in map(str, numbers))])}}}"


def reason(like: Sequence[Change]) -> str:
    def merged(values: Iterable[str]) -> str:
        found = list(dict.fromkeys(values))
        return "/".join(found) if len(found) <= 3 else f"{found[0]} ... {found[-1]}"

    return "".join(map(merged, zip(*(_OWN.split(change.reason) for change in like), strict=True)))


def alike(changes: Iterable[Change]) -> list[list[Change]]:
    """Each group stands where its first change does."""
    groups: dict[object, list[Change]] = {}
    for each in changes:
        who = (_stem(each.node),) if each.node else each.addon
        shape = tuple(_OWN.split(each.reason)[::2])
        groups.setdefault((who, each.action, each.certain, each.data_loss, shape), []).append(each)
    return list(groups.values())


def notes(lines: Sequence[str], nodes: Iterable[str]) -> list[str]:
    """Lines of the form `node: text` that say the same of several nodes become one, unless there are few."""
    if len(lines) <= 5:
        return list(lines)
    known = set(nodes)
    groups: dict[tuple[str, str, str], list[str]] = {}
    for line in lines:
        name, colon, text = line.partition(": ")
        groups.setdefault((_stem(name) if name in known else line, colon, text), []).append(name)
    return [f"{names(list(dict.fromkeys(group)))}{colon}{text}" for (_, colon, text), group in groups.items()]
