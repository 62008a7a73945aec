"""Old Plan and new Plan in, consequences out."""

from collections.abc import Iterator
from typing import cast

from kubewright.model import birth
from kubewright.model.addon_changes import addon_changes
from kubewright.model.change import STRONGEST_FIRST, Change, strongest
from kubewright.model.effects import Difference, differences
from kubewright.model.plan import Action, Frozen, Node, Plan
from kubewright.model.refusals import refusals
from kubewright.model.report import Consequences, describe, markdown
from kubewright.model.words import some

__all__ = ["Action", "Change", "changes", "describe", "markdown", "missed", "refusals"]


def changes(old: Plan | None, new: Plan) -> Consequences:
    """One Change for each affected node and add-on, in the order in which `up` acts."""
    return Consequences(_ordered(old, new), _unreached(old, new) if old else ())


def _unreached(old: Plan, new: Plan) -> Iterator[str]:
    """A line for each edit that machines which stay do not get."""
    nodes: dict[str, list[str]] = {}
    shared = list(differences(old, new, new, "new machines only"))
    before = {node.name: node for node in old.nodes}
    for node in new.nodes:
        if (was := before.get(node.name)) and was.birth == node.birth:
            for each in (*differences(was, node, new, "new machines only"), *shared):
                nodes.setdefault(each.text, []).append(node.name)
    return (f"{text}: new machines only, not {some(names)}" for text, names in nodes.items())


def _ordered(old: Plan | None, new: Plan) -> list[Change]:
    before = {node.name: node for node in old.nodes} if old else {}
    planned = {node.name for node in new.nodes}
    shared = list(_in_place(old, new, new)) if old else []
    rebuilt, rolled, added = [], [], []
    for node in new.nodes:
        if not old or node.name not in before:
            where = f" on {node.host}" if node.host else ""
            added.append(Change(node=node.name, action="add", reason=f"new {node.role} at {node.address}{where}"))
        elif (was := before[node.name]).birth != node.birth:
            rebuilt.append(_deletion(was, "rebuild", birth.explain(was, old, node, new)))
        elif node.name not in new.rollout.hold:
            found = [(action, each.text) for action, each in (*_in_place(was, node, new), *shared)]
            late = old.rollout.missed.get(node.name, {})
            found += [(action, f"{what} (edited while it was held)") for what, action in late.items()]
            if found:
                action, reason = strongest(found)
                rolled.append(Change(node=node.name, action=action, reason=reason))
    removed = [
        _deletion(node, "remove", f"no longer in the pool {node.pool}")
        for node in reversed(before.values())
        if node.name not in planned
    ]
    addons = list(addon_changes(old, new))
    cni = [change for change in addons if change.addon == "cilium" and change.action != "remove"]
    rest = [change for change in addons if change not in cni]
    if not before:
        return [*added[:1], *cni, *added[1:], *rest]
    rolled.sort(key=lambda change: change.action != "update")  # live updates go to all nodes first
    return [*rebuilt, *cni, *rolled, *added, *removed, *rest]


def _deletion(node: Node, action: Action, reason: str) -> Change:
    if node.disks:
        reason += "; deletes its data disks: " + ", ".join(f"{disk.name} ({disk.size_gib}Gi)" for disk in node.disks)
    return Change(node=node.name, action=action, reason=reason, data_loss=bool(node.disks))


def _in_place(old: Frozen, new: Frozen, plan: Plan) -> Iterator[tuple[Action, Difference]]:
    """The edits between two Nodes, or two Plans, that a machine takes without being rebuilt."""
    return ((cast(Action, each.effect), each) for each in differences(old, new, plan, *STRONGEST_FIRST[1:]))


def missed(old: Plan, new: Plan) -> dict[str, dict[str, Action]]:
    """What each held node gets at its release, though no two Plans will show it by then."""
    edits = {each.edit.subject: action for action, each in _in_place(old, new, new)}
    found = {name: old.rollout.missed.get(name, {}) | edits for name in new.rollout.hold if old.node(name)}
    return {name: settings for name, settings in found.items() if settings}
