"""The rule for Talos patches: none collides with the stack file, and none is a known trap."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubewright.model.compare import KeyPath, is_sealed, same
from kubewright.model.errors import Mistake
from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches.forms import blind
from kubewright.model.talos_patches.owned import OR_THE_KEY, Owned, owned
from kubewright.model.talos_patches.reading import DELETE, Patch, items, leaves, mapping, patches_of, said
from kubewright.model.talos_patches.traps import Fault, misplaced, traps


@dataclass(eq=False)
class _Part:
    """A fault on one node. A node that is added may share it, while one that ran without it may not gain it."""

    what: tuple[KeyPath, Any]
    node: str
    cluster: frozenset[str]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Part):
            return False
        apart = self.node != other.node and self.node in other.cluster and other.node in self.cluster
        return not apart and same(self.what, other.what)


def mistakes(plan: Plan) -> Iterator[Mistake]:
    names = frozenset(node.name for node in plan.nodes)
    for node in plan.nodes:
        for fault in faults(plan, node, patches_of(plan, node)):
            yield Mistake(told(fault), _Part((fault.path, fault.value), node.name, names))


def faults(plan: Plan, node: Node, patches: list[Patch]) -> Iterator[Fault]:
    if not node.talos or not patches:
        return
    found = [fault for each in owned(plan, node, node.talos) for fault in _collisions(each, patches)]
    found += traps(plan, node, node.talos, patches)
    on_control_planes = [body for each in plan.control_planes if each.talos for body in each.talos.patches]
    for patch in patches if not node.is_control_plane else ():
        if patch.body not in on_control_planes and not patch.key.startswith("cluster."):
            found += misplaced(patch)
    first: dict[tuple[str, str], KeyPath] = {}
    for fault in found:
        # One deletion may take many settings, and a proxy is three variables.
        many = fault.value is DELETE or fault.problem.endswith(OR_THE_KEY)
        if not many or first.setdefault((fault.patch.where(), fault.problem), fault.path) == fault.path:
            yield fault


def told(fault: Fault) -> str:
    shown = ".".join(key if key.isprintable() else repr(key) for key in fault.path)
    return f"{fault.patch.where(fault.path, fault.value)}: {shown} {fault.problem}"


def _collisions(setting: Owned, patches: list[Patch]) -> Iterator[Fault]:
    path, taken = setting.path, f"is the stack file's to set; {setting.fix}"
    for patch, value in said(patches, path):
        dropped = value is DELETE or (setting.shared and patch.replaces(path) and not _keeps(setting, value))
        if dropped and patch.replaces(path) and patch.body["op"] in ("add", "replace"):
            if setting.present:
                problem = "is the stack file's, and this operation drops it; point `path` at one key, or end it in /-"
                yield Fault(patch, path, DELETE, problem + " to add to a list")
        elif dropped or any(inner[-1:] == ("$patch",) for inner, _ in leaves(value)):
            if setting.present:
                yield Fault(patch, path, DELETE, f"is the stack file's, and may not be deleted; {setting.fix}")
        elif not setting.shared and not _says_again(setting, value):
            # An image would void an upgrade, so another version counts as an edit of it.
            yield Fault(patch, path, (value, setting.planned) if setting.image else value, taken)
    for patch in patches if not setting.shared else ():
        inside = any(each[: len(path)] == path for each in blind(patch.body))
        if inside and patch.body.get("value") not in items(setting.planned):
            yield Fault(patch, path, patch.body, taken)


def _keeps(setting: Owned, value: Any) -> bool:
    """Whether a list still has each of the stack file's entries, of which `planned` gives the telling keys."""

    def is_ours(ours: Any, given: Any) -> bool:
        return same(ours, {key: mapping(given).get(key) for key in ours} if isinstance(ours, dict) else given)

    return all(any(is_ours(ours, given) for given in items(value)) for ours in items(setting.planned))


def _says_again(setting: Owned, value: Any) -> bool:
    """An encrypted value passes until Pulumi has decrypted it."""
    if setting.planned is None:
        return False
    if setting.image:
        return is_sealed(value) or bool(re.search(rf":{re.escape(setting.planned)}(-[a-z]+)?(@.*)?$", str(value)))
    return same(value, setting.planned) or str(value) == str(setting.planned)
