"""What talosctl makes of a node's patches: which one it refuses, and why, with none of its values."""

import json
import re
from itertools import takewhile
from typing import Any, NamedTuple

from kubewright.model.config.talos_patches import marks_of
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches.forms import KeyPath, is_operation, written
from kubewright.model.talos_patches.reading import Patch, leaves, patches_of
from kubewright.model.templates import Source
from kubewright.operations.distributions.talos.json_patches import Unfit
from kubewright.operations.distributions.talos.machine_config import generate
from kubewright.operations.distributions.talos.talosctl import Failure, Silence, as_yaml

_WRAPPING = re.compile(
    r"error parsing config JSON patch: |failed to generate config bundle: |error patching \w+ config: "
    r"|error decoding (document \S+ \(line \d+\)|to \S+): |yaml: unmarshal errors: |line \d+: | `[^`]*`"
)


class Verdict(NamedTuple):
    place: int | None  # among the node's patches; None if the config is refused without them
    reason: str
    fix: str = "correct it"
    about_keys: bool = False  # no other value would mend it
    path: KeyPath = ()  # the setting, where that is known
    by_talosctl: bool = True

    @property
    def refusal(self) -> str:
        return f"talosctl refuses it: {self.reason}" if self.by_talosctl else self.reason

    def told(self, plan: Plan, node: Node) -> tuple[str, str]:
        """The problem and the fix."""
        where = "" if self.place is None else f"in {patches_of(plan, node)[self.place].where(self.path)}, "
        what = "talosctl refuses the machine config" if self.by_talosctl else "a JSON patch cannot be applied"
        return f"pools.{node.pool}: {what}: {self.reason}", where + self.fix


def judge(source: Source, node: Node, identity: Identity) -> Verdict | None:
    """None if talosctl takes the config. Else the patch after which it never does, as one may complete another."""
    patches, verdict = source["patches"], None
    for count in range(len(patches), -1, -1):
        try:
            generate(source | {"patches": patches[:count]}, node, identity).validate()
        except Silence:
            raise
        except Unfit as unfit:
            verdict = Verdict(count - 1, unfit.problem, unfit.fix, unfit.about_keys, by_talosctl=False)
        except Failure as failure:
            verdict = _explain(str(failure), node, patches[:count])
        else:
            break
    return verdict


def _explain(output: str, node: Node, patches: list[Any]) -> Verdict:
    if not patches:
        return Verdict(None, output, "correct the setting that it names")
    place, patch, said = len(patches) - 1, patches[-1], _WRAPPING.sub("", output)
    top = write.path if "kind" in patch and (write := written(patch)) else ()
    # talosctl prints an unknown key with all that it holds.
    if found := re.search(r"unknown keys found during decoding: ((?:[\w$./-]+: |- )*)", said):
        path = _own_part(patch, re.findall(r"(\S+): ", found[1]))
        reason = f"{'.'.join(path) or 'one of its keys'} is not a setting that Talos knows"
        return Verdict(place, reason, "check its spelling and its place", True, (*top, *path))
    found = re.search(r"failed to delete path '([^']*)'", said)
    if found or ("duplicate document" in said and "$patch" in patch):
        fix = "remove it" if node.is_control_plane else "move it to the control-plane pool if only that has it"
        what = found[1] if found else f"a {patch.get('kind')}"
        reason = f"it deletes {what}, which a {node.role} node's config lacks"
        return Verdict(place, reason, fix, True, (*top, *what.split(".")))
    if "kind" in patch and "apiVersion" not in patch:
        return Verdict(place, "it has a kind and no apiVersion", "add `apiVersion: v1alpha1`", True)
    if "not registered" in said:
        return Verdict(place, f"{patch.get('kind')} is not a kind that it knows", "check kind and apiVersion", True)
    # Any value may be a secret. A short one is taken out only in quotes, lest it spoil the words around it.
    values = {value for each in patches for _, value in leaves(each) if isinstance(value, str)}
    for value in sorted(values - {"v1alpha1", *(str(each.get("kind")) for each in patches)}, key=len, reverse=True):
        for spelling in (json.dumps(value, ensure_ascii=False)[1:-1], " ".join(value.split())):
            said = said.replace(f'"{spelling}"', '"..."')
            said = said.replace(spelling, "...") if len(spelling) > 7 else said
    line = None if is_operation(patch) else re.search(r"line (\d+): cannot ", output)
    return Verdict(place, said, path=(*top, *_path_at(patch, int(line[1]))) if line else ())


def _own_part(patch: Any, keys: list[str]) -> KeyPath:
    """Those keys that are the patch's: talosctl's text runs on into the values, where a secret may look alike."""
    known = {key for path, _ in leaves(Patch("", patch).tree) for key in path}
    return tuple(takewhile(known.__contains__, keys))


def _path_at(patch: Any, line: int) -> KeyPath:
    """The setting on that line of the text which talosctl was given."""
    marks = next(marks_of(as_yaml(patch)))
    return next((path for path, (number, _) in marks.items() if number == line), ())
