"""What the user adds to a kubeadm node's configuration."""

from dataclasses import dataclass, field
from typing import Any

from kubewright.model.compare import changed_keys
from kubewright.model.effects import Edit, Effect
from kubewright.model.kubeadm_patches import merging
from kubewright.model.plan.base import Frozen


@dataclass(frozen=True)
class PatchOrigin:
    """Where a patch was written. All are equal, so that moving one starts no run."""

    key: str = field(compare=False)
    file: str = field(default="", compare=False)
    lines: dict[str, int] = field(default_factory=dict, compare=False)  # by dotted path

    def of(self, *path: str) -> str:
        """The start of a message about that place in the patch."""
        above = (".".join(path[:length]) for length in range(len(path), -1, -1))
        line = next((self.lines[each] for each in above if each in self.lines), None)
        return f"{self.key}: {self.file}, line {line}" if line else self.key


class NodeKubeadm(Frozen):
    patches: tuple[dict[str, Any], ...] = ()  # in the cascade's order; a worker has only those for its kubelet
    files: dict[str, str] = {}  # content, by path on the node
    origins: tuple[PatchOrigin, ...] = ()  # one for each patch


def parts(given: NodeKubeadm | None) -> dict[str, Any]:
    return merging.parts(given.patches, given.files) if given else {}


def _edit(effect: Effect, key: str, note: str) -> Edit:
    def show(old: dict[str, Any], new: dict[str, Any]) -> str | None:
        changed = changed_keys(old, new)
        disrupts = any(name in merging.DISRUPTIVE for name in changed)
        return f" ({', '.join(changed)})" if changed and disrupts == (effect == "restart") else None

    return Edit(effect, key, "kubeadm settings", show, of=lambda node: parts(node.kubeadm), note=note)


KUBEADM_EDITS = (
    _edit("restart", "kubeadm.patches", "of the kubelet or the control plane's pods, after a drain"),
    _edit("update", "kubeadm.files", "unless a patch uses them; and patches for kube-proxy"),
)
