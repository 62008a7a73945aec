"""The rule for Talos patches: none collides with the stack file, and none is a known trap."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubewright.model.compare import KeyPath, is_sealed, same
from kubewright.model.errors import Mistake
from kubewright.model.plan import Plan
from kubewright.model.talos_patches.owned import Owned, owned
from kubewright.model.talos_patches.reading import DELETE, Patch, leaves, patches_of, said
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
    on_control_planes = [body for node in plan.control_planes if node.talos for body in node.talos.patches]
    for node in plan.nodes:
        if not node.talos or not (patches := patches_of(plan, node)):
            continue
        faults = [fault for each in owned(plan, node, node.talos) for fault in _collisions(each, patches)]
        faults += traps(node, node.talos, patches)
        for patch in patches:
            if patch.body not in on_control_planes and not patch.key.startswith("cluster."):
                faults += misplaced(patch)
        deletions: dict[tuple[str, str], KeyPath] = {}
        for patch, path, value, problem in faults:
            if value is not DELETE or deletions.setdefault((patch.key, problem), path) == path:  # one may take many
                yield Mistake(f"{patch.key}: {_shown(path)} {problem}", _Part((path, value), node.name, names))


def _shown(path: KeyPath) -> str:
    return ".".join(key if key.isprintable() else repr(key) for key in path)


def _collisions(setting: Owned, patches: list[Patch]) -> Iterator[Fault]:
    for patch, value in said(patches, setting.path):
        if value is DELETE or any(path[-1:] == ("$patch",) for path, _ in leaves(value)):
            if setting.present:
                yield Fault(patch, setting.path, DELETE, f"is the stack file's, and may not be deleted; {setting.fix}")
        elif not setting.shared and not _says_again(setting, value):
            # An image would void an upgrade, so another version counts as an edit of it.
            held = (value, setting.planned) if setting.image else value
            yield Fault(patch, setting.path, held, f"is the stack file's to set; {setting.fix}")


def _says_again(setting: Owned, value: Any) -> bool:
    """An encrypted value passes until Pulumi has decrypted it."""
    if setting.planned is None:
        return False
    if setting.image:
        return is_sealed(value) or bool(re.search(rf":{re.escape(setting.planned)}(-[a-z]+)?(@.*)?$", str(value)))
    return same(value, setting.planned) or str(value) == str(setting.planned)
