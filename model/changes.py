"""Old Plan and new Plan in, consequences out."""

from collections.abc import Iterable, Iterator
from typing import cast

from kubewright.model import birth, corrections
from kubewright.model.charts import BUILT_IN
from kubewright.model.compare import changed_keys
from kubewright.model.effects import Difference, declared, differences
from kubewright.model.plan import Action, Chart, Frozen, Node, Plan
from kubewright.model.refusals import refusals
from kubewright.model.report import Consequences, describe, markdown
from kubewright.model.words import some

__all__ = ["Action", "Change", "changes", "describe", "markdown", "missed", "refusals"]

_Found = Iterator[tuple[Action, str]]
_STRONGEST_FIRST: tuple[Action, ...] = ("rebuild", "upgrade", "restart", "update")
_VOLCANO_LOSS = "every Volcano job and queue is deleted"  # its CRDs are ordinary templates


class Change(Frozen):
    """What `up` does to one node, or to one add-on."""

    node: str | None = None
    addon: str | None = None
    action: Action
    reason: str
    data_loss: bool = False  # a data disk is deleted, or what a release keeps
    certain: bool = True  # False: the most that may happen, where only the stack's state could tell

    @property
    def subject(self) -> str:
        return self.node or f"add-on {self.addon}"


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
                action, reason = _strongest(found)
                rolled.append(Change(node=node.name, action=action, reason=reason))
    removed = [
        _deletion(node, "remove", f"no longer in the pool {node.pool}")
        for node in reversed(before.values())
        if node.name not in planned
    ]
    addons = list(_addons(old, new))
    cni = [change for change in addons if change.addon == "cilium" and change.action != "remove"]
    rest = [change for change in addons if change not in cni]
    if not before:
        return [*added[:1], *cni, *added[1:], *rest]
    rolled.sort(key=lambda change: change.action != "update")  # live updates go to all nodes first
    return [*rebuilt, *cni, *rolled, *added, *removed, *rest]


def _strongest(found: Iterable[tuple[Action, str]]) -> tuple[Action, str]:
    ordered = sorted(found, key=lambda each: _STRONGEST_FIRST.index(each[0]))
    return ordered[0][0], ", ".join(reason for _, reason in ordered)


def _deletion(node: Node, action: Action, reason: str) -> Change:
    if node.disks:
        reason += "; deletes its data disks: " + ", ".join(f"{disk.name} ({disk.size_gib}Gi)" for disk in node.disks)
    return Change(node=node.name, action=action, reason=reason, data_loss=bool(node.disks))


def _in_place(old: Frozen, new: Frozen, plan: Plan) -> Iterator[tuple[Action, Difference]]:
    """The edits between two Nodes, or two Plans, that a machine takes without being rebuilt."""
    return ((cast(Action, each.effect), each) for each in differences(old, new, plan, *_STRONGEST_FIRST[1:]))


def missed(old: Plan, new: Plan) -> dict[str, dict[str, Action]]:
    """What each held node gets at its release, though no two Plans will show it by then."""
    edits = {each.edit.subject: action for action, each in _in_place(old, new, new)}
    found = {name: old.rollout.missed.get(name, {}) | edits for name in new.rollout.hold if old.node(name)}
    return {name: settings for name, settings in found.items() if settings}


def _addons(old: Plan | None, new: Plan) -> Iterator[Change]:
    before, after = old.addons.releases() if old else {}, new.addons.releases()
    was, now = old.network.load_balancers if old else (), new.network.load_balancers
    if was != now:
        action: Action = "update" if was and now else "add" if now else "remove"
        yield Change(addon="load-balancers", action=action, reason=f"addresses {some(now or was)}")
    for name, chart in after.items():
        if name not in before:
            yield Change(
                addon=name, action="add", reason=f"version {chart.version}" if chart.version else "local chart"
            )
        elif found := list(_release(before[name], chart)):
            action, reason = _strongest(found)
            loss = _loss(name) if action == "rebuild" else ""
            yield Change(addon=name, action=action, reason=reason + (loss and f"; {loss}"), data_loss=bool(loss))
    for name in before:
        if name not in after:
            loss = _VOLCANO_LOSS if name == "volcano" else "its objects are deleted"
            yield Change(addon=name, action="remove", reason=f"no longer in the config; {loss}")


def _loss(release: str) -> str:
    """What installing it again does not bring back."""
    if release == "volcano":
        return _VOLCANO_LOSS
    return "" if release in BUILT_IN else "any volume claims and CRDs among its templates are deleted"


def _release(was: Chart, chart: Chart) -> _Found:
    before, after, edits = was.model_dump(), chart.model_dump(), dict(declared(type(chart)))
    for field in changed_keys(before, after):
        if chart.install_only and field in ("repo", "chart", "version", "values", *corrections.IN_VALUES):
            continue
        if edit := edits.get(field):
            yield cast(Action, edit.effect), f"{edit.subject}{edit.show(before[field], after[field])}"
        elif field in corrections.WORDS and after[field]:
            yield "update", corrections.WORDS[field]
        elif isinstance(before.get(field), dict) and isinstance(after.get(field), dict):
            yield "update", f"{field.replace('_', ' ')} ({some(changed_keys(before[field], after[field]))})"
        elif field not in ("depends_on", "beside_kube_proxy", *corrections.WORDS):
            yield "update", field.replace("_", " ")
