"""A machine's birth: a digest of what it was made with. The machine is replaced when its birth differs.

A running machine keeps its birth until a field that declares a rebuild changes. Changing how the digest is made would
rebuild every node of every cluster. A new such field must be None or empty by default, which leaves it out.
"""

import hashlib
import json
from typing import Any

from pydantic_core import to_jsonable_python

from kubewright.model.effects import differences, reaching, values
from kubewright.model.plan import Node, Plan


def _changeable(node: Node) -> dict[str, Any]:
    """What the digest holds, though a running machine can follow an edit of it."""
    mounts = {disk.name: disk.mount or "" for disk in node.disks}
    found = {
        "host": node.host,
        "datastore": node.datastore,
        "disks": mounts,
        "devices": node.devices,
        "nics": node.nics,
    }
    return {name: to_jsonable_python(value, exclude_none=True) for name, value in found.items()}


def _at_birth(node: Node) -> dict[str, Any]:
    return _changeable(node) | (node.born_with or {})


def digest(node: Node, plan: Plan) -> str:
    facts = {
        edit.fact or field: to_jsonable_python(value, exclude_none=True)
        for model in (node, plan.seen_by(node))
        for edit, (_, field, value) in values(model, plan, "rebuild").items()
    }
    known = {name: value for name, value in (facts | _at_birth(node)).items() if value not in (None, [], {})}
    return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()[:8]


def settled(plan: Plan, previous: Plan | None) -> Plan:
    """With each node's birth. A held node has its own already."""
    before = {node.name: node for node in previous.nodes} if previous else {}
    nodes = tuple(node if node.birth else _born(node, plan, before.get(node.name)) for node in plan.nodes)
    return plan.model_copy(update={"nodes": nodes})


def _born(node: Node, plan: Plan, was: Node | None) -> Node:
    def having(born_with: dict[str, Any]) -> Node:
        made = node.model_copy(update={"born_with": born_with or None})
        return made.model_copy(update={"birth": digest(made, plan)})

    if not was:
        return having({})
    if not any(differences(was, node, plan, "rebuild")):
        # Only the digest tells what network the machine was made for: after a hold or an unfinished run, the Plan
        # around its record does not.
        now = _changeable(node)
        same = having({name: value for name, value in _at_birth(was).items() if value != now.get(name)})
        if same.birth == was.birth:
            return same
    new = having({})
    # An edit that needs a rebuild may lead back to just what the machine was once made with.
    return new if new.birth != was.birth else having({"after": was.birth})


def explain(was: Node, old: Plan, node: Node, new: Plan) -> str:
    """Why the node's digest differs, in words."""
    found = [each.text for each in reaching(old, was, new, node, "rebuild")]
    if was.host in new.lost_hosts:
        moved = (each.text for each in differences(was, node, new, "migrate"))
        found = [f"its host {was.host} is lost", *moved, *found]
    return ", ".join(found) or "made for other network or VM settings"
