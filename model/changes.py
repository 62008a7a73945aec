"""Old Plan and new Plan in, consequences out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from kubewright.model import birth, placement_rules, slurm_rules, unused_rules, waves
from kubewright.model.addon_changes import addon_changes
from kubewright.model.change import STRONGEST_FIRST, Change, strongest
from kubewright.model.effects import Difference, differences, reaching
from kubewright.model.plan import Action, Node, Plan
from kubewright.model.refusals import refusals
from kubewright.model.report import Consequences, describe, markdown
from kubewright.model.words import some

__all__ = ["Action", "Change", "changes", "describe", "markdown", "missed", "refusals"]

_IN_PLACE = STRONGEST_FIRST[1:]
_RENAMED = "which makes a new machine and deletes the old one"


def changes(old: Plan | None, new: Plan, first: Sequence[str] = ()) -> Consequences:
    """One Change for each affected node and add-on, in the order in which `up` acts.

    `first` are the nodes that are, or may be, out of service.
    """
    found = [*_of_nodes(old, new), *addon_changes(old, new)]
    return Consequences(waves.in_order(found, old, new, first), _unreached(old, new) if old else ())


def _unreached(old: Plan, new: Plan) -> Iterator[str]:
    """A line for each edit that machines which stay do not get."""
    nodes: dict[str, list[str]] = {}
    before = {node.name: node for node in old.nodes}
    for node in new.nodes:
        if (was := before.get(node.name)) and was.birth == node.birth:
            for each in reaching(old, was, new, node, "new machines only"):
                nodes.setdefault(each.text, []).append(node.name)
    yield from (f"{text}: new machines only, not {some(names)}" for text, names in nodes.items())
    yield from placement_rules.unmoved(old, new)
    yield from unused_rules.idle_edits(old, new)


def _of_nodes(old: Plan | None, new: Plan) -> Iterator[Change]:
    before = {node.name: node for node in old.nodes} if old else {}
    planned = {node.name for node in new.nodes}
    gone = [node for node in before.values() if node.name not in planned]
    renamed = _renamed(gone, [node for node in new.nodes if node.name not in before], new)
    former = {name: was for was, name in renamed.items()}
    for node in new.nodes:
        if not old or node.name not in before:
            reason = f"new {node.role} at {node.address}" + (f" on {node.host}" if node.host else "")
            reason += f"; renamed from {former[node.name]}, {_RENAMED}" if node.name in former else ""
            yield Change(node=node.name, action="add", reason=reason)
        elif (was := before[node.name]).birth != node.birth:
            yield _deletion(was, "rebuild", birth.explain(was, old, node, new), slurm_rules.losses(old, new, was))
        elif node.name not in new.rollout.hold and (found := _in_place(old, was, new, node)):
            action, reason = strongest(found)
            yield Change(node=node.name, action=action, reason=reason, data_loss=bool(was.disks_lost_to(node)))
    for node in gone:
        reason = f"no longer in the pool {node.pool}"
        reason += f"; renamed to {renamed[node.name]}, {_RENAMED}" if node.name in renamed else ""
        yield _deletion(node, "remove", reason, slurm_rules.losses(old, new, node) if old else "")


def _renamed(gone: list[Node], added: list[Node], plan: Plan) -> dict[str, str]:
    """New names by old ones: for the same address, or for the one node that a pool loses while it gains one."""

    def is_counted(node: Node) -> bool:
        return node.name.removeprefix(f"{plan.name}-{node.pool}-").isdigit()

    by_address = {node.address: node.name for node in added}
    found = {was.name: by_address[was.address] for was in gone if was.address in by_address}
    for pool in {node.pool for node in gone}:
        left = [node for node in gone if node.pool == pool and node.name not in found]
        came = [node for node in added if node.pool == pool and node.name not in found.values()]
        if len(left) == len(came) == 1 and not (is_counted(left[0]) and is_counted(came[0])):
            found[left[0].name] = came[0].name
    return found


def _deletion(node: Node, action: Action, reason: str, lost: str) -> Change:
    reason += f"; loses {lost}" if lost else ""
    if node.disks:
        reason += "; deletes its data disks: " + ", ".join(f"{disk.name} ({disk.size_gib}Gi)" for disk in node.disks)
    return Change(node=node.name, action=action, reason=reason, data_loss=bool(node.disks or lost))


def _in_place(old: Plan, was: Node, new: Plan, node: Node) -> list[tuple[Action, str]]:
    """The edits that a machine takes without being rebuilt."""
    edits = _concerning(node, reaching(old, was, new, node, *_IN_PLACE))
    edits = [each for each in edits if not unused_rules.is_idle(each, new)]
    late = old.rollout.missed.get(node.name, {})
    return [
        *((cast(Action, each.effect), each.text) for each in edits),
        *((action, f"{what} (edited while it was held)") for what, action in late.items()),
    ]


def _concerning(node: Node, edits: Iterable[Difference]) -> list[Difference]:
    return [each for each in edits if node.is_control_plane or each.edit.key != "cluster.apiNames"]


def missed(old: Plan, new: Plan) -> dict[str, dict[str, Action]]:
    """What each held node gets at its release, though no two Plans will show it by then."""
    found = {}
    for node in filter(None, map(old.node, new.rollout.hold)):
        edits = _concerning(node, differences(old.seen_by(node), new.seen_by(node), new, *_IN_PLACE))
        now = {each.edit.subject: cast(Action, each.effect) for each in edits}
        found[node.name] = old.rollout.missed.get(node.name, {}) | now
    return {name: settings for name, settings in found.items() if settings}
