"""Machine configs on their way to the steps, with like nodes carried once.

A node's *source* is all that goes into its machine config, but for the identity and what only the machine can tell.
"""

import json
import re
import string
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pydantic import Field

from kubewright.model.plan import Frozen, Node

Source = dict[str, Any]


class Template(Frozen):
    """The source of some nodes of one pool, with `${address}` and the like for each one's own values."""

    nodes: tuple[str, ...]
    source: Source = Field(repr=False)

    def of(self, node: Node) -> Source:
        return self._filled(_own_values(node))

    def of_any(self, node: Node) -> Source:
        """For reading: with `<address>` where `of` has the node's."""
        return self._filled({name: f"<{name}>" for name in _own_values(node)})

    def _filled(self, values: Mapping[str, str]) -> Source:
        filled: Source = _with_texts(self.source, lambda text: string.Template(text).substitute(values))
        return filled


def fold(nodes: Iterable[Node], source_of: Callable[[Node], Source]) -> tuple[Template, ...]:
    """Exact, whatever a user's text holds: at worst a node that it mentions gets a template of its own."""
    like: dict[tuple[str, str], list[str]] = {}
    for node in nodes:
        marks = {value: f"${{{name}}}" for name, value in _own_values(node).items()}
        own = re.compile(rf"\$|(?<![\w.:-])(?:{'|'.join(map(re.escape, marks))})(?![\w.:-])")
        source = _with_texts(source_of(node), partial(own.sub, partial(_mark, marks)))
        like.setdefault((node.pool, json.dumps(source)), []).append(node.name)
    return tuple(Template(nodes=tuple(names), source=json.loads(text)) for (_, text), names in like.items())


def _mark(marks: Mapping[str, str], found: re.Match[str]) -> str:
    return marks.get(found[0], "$$")


def _own_values(node: Node) -> dict[str, str]:
    # Stored templates use these names, so none may go or change its meaning.
    values = {
        "name": node.name,
        "address": node.address,
        "address6": node.address6,
        "mac": node.mac.lower(),
        "provider_id": node.provider_id,
        "zone": node.labels.get("topology.kubernetes.io/zone"),
    }
    for number, nic in enumerate(node.nics, 1):
        values |= {f"net{number}_mac": nic.mac.lower(), f"net{number}_address": nic.address}
    return {name: value for name, value in values.items() if value}


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
