"""What talosctl makes of a node's patches: which one it refuses, and why, with none of its values."""

import re
from typing import Any, NamedTuple

from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches.reading import leaves, patches_of
from kubewright.model.templates import Source
from kubewright.operations.distributions.talos.machine_config import generate
from kubewright.operations.distributions.talos.talosctl import Failure, Silence

_WRAPPING = re.compile(
    r"error parsing config JSON patch: |failed to generate config bundle: |error patching \w+ config: "
    r"|error decoding (document \S+ \(line \d+\)|to \S+): |yaml: unmarshal errors: |line \d+: | `[^`]*`"
)


class Verdict(NamedTuple):
    place: int | None  # among the node's patches; None if the config is refused without them
    reason: str
    fix: str = "correct it"
    about_keys: bool = False  # no other value would mend it

    def told(self, plan: Plan, node: Node) -> tuple[str, str]:
        """The problem and the fix."""
        where = "" if self.place is None else f"in {patches_of(plan, node)[self.place].key}, "
        return f"pools.{node.pool}: talosctl refuses the machine config: {self.reason}", where + self.fix


def judge(source: Source, node: Node, identity: Identity) -> Verdict | None:
    """None if talosctl takes the config. Else the patch after which it never does, as one may complete another."""
    patches, verdict = source["patches"], None
    for count in range(len(patches), -1, -1):
        try:
            generate(source | {"patches": patches[:count]}, node, identity).validate()
        except Silence:
            raise
        except Failure as failure:
            verdict = _explain(str(failure), node, patches[:count])
        else:
            break
    return verdict


def _explain(said: str, node: Node, patches: list[Any]) -> Verdict:
    if not patches:
        return Verdict(None, said, "correct the setting that it names")
    place, patch, said = len(patches) - 1, patches[-1], _WRAPPING.sub("", said)
    # talosctl prints an unknown key with all that it holds.
    if found := re.search(r"unknown keys found during decoding: ((?:[\w$./-]+: |- )*)", said):
        path = ".".join(re.findall(r"(\S+): ", found[1])) or "one of its keys"
        return Verdict(place, f"{path} is not a setting that Talos knows", "check its spelling and its place", True)
    found = re.search(r"failed to delete path '([^']*)'", said)
    if found or ("duplicate document" in said and "$patch" in patch):
        fix = "remove it" if node.is_control_plane else "move it to the control-plane pool if only that has it"
        what = found[1] if found else f"a {patch.get('kind')}"
        return Verdict(place, f"it deletes {what}, which a {node.role} node's config lacks", fix, True)
    if "kind" in patch and "apiVersion" not in patch:
        return Verdict(place, "it has a kind and no apiVersion", "add `apiVersion: v1alpha1`", True)
    if "not registered" in said:
        return Verdict(place, f"{patch.get('kind')} is not a kind that it knows", "check kind and apiVersion", True)
    # Any value may be a secret. A short one is taken out only in quotes, lest it spoil the words around it.
    values = {value for each in patches for _, value in leaves(each) if isinstance(value, str)}
    for value in sorted(values - {"v1alpha1", *(str(each.get("kind")) for each in patches)}, key=len, reverse=True):
        said = said.replace(f'"{value}"', '"..."')
        said = said.replace(value, "...") if len(value) > 7 else said
    return Verdict(place, said)
