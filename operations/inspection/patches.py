"""The checks of Talos patches that `validate`, `plan` and preview add to the model's refusals."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kubewright.model.compare import is_sealed
from kubewright.model.placeholders import PLACEHOLDER
from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches import edits
from kubewright.model.talos_patches.reading import patches_of
from kubewright.model.templates import fold
from kubewright.model.versions import minor
from kubewright.model.words import some

_INSTALL = "run `kubewright setup --stack NAME --checks`, which installs it"


@dataclass
class Review:
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def review(running: Plan | None, plan: Plan, refused: Sequence[str] = ()) -> Review:
    """Needs no network. talosctl is not quoted on a patch that `refused` names, as that says it better."""
    found = Review(list(edits.refusals(running, plan)), list(edits.warnings(running, plan))) if running else Review()
    if patched := [node for node in plan.nodes if node.talos and node.talos.patches]:
        for blocking, message in _ask_talosctl(plan, patched, {each.partition(": ")[0] for each in refused}):
            (found.refusals if blocking else found.warnings).append(message)
    return Review(list(dict.fromkeys(found.refusals)), list(dict.fromkeys(found.warnings)))


def _ask_talosctl(plan: Plan, nodes: list[Node], known: set[str]) -> Iterator[tuple[bool, str]]:
    if not shutil.which("talosctl"):
        keys = list(dict.fromkeys(patch.key for node in nodes for patch in patches_of(plan, node)))
        yield False, f"{some(keys)}: keys and values went unchecked, as talosctl is not on PATH; {_INSTALL}"
        return
    # Slow to import, and most stacks have no patch.
    from kubewright.operations.clients.certificates import throwaway_identity
    from kubewright.operations.distributions.talos.machine_config import source, talos_of
    from kubewright.operations.distributions.talos.talosctl import client_version
    from kubewright.operations.distributions.talos.verdict import judge
    from kubewright.operations.reporting.progress import together

    identity = throwaway_identity()

    def ask(node: Node) -> Iterator[tuple[bool, str]]:
        patches = patches_of(plan, node)
        while verdict := judge(source(plan, node) | {"patches": [_opened(it.body) for it in patches]}, node, identity):
            fix, wanted, client = verdict.fix, talos_of(node).version, client_version()
            if minor(client) != minor(wanted):
                fix += f". This is talosctl {client}, not {wanted}: {_INSTALL}"
            if verdict.place is None:
                yield True, f"{verdict.told(plan, node)[0]}; {fix}"
                return
            patch = patches.pop(verdict.place)
            if _opened(patch.body) != patch.body and not verdict.about_keys:
                yield False, f"{patch.key}: went unchecked, as it needs its encrypted values; `pulumi preview` has them"
            elif patch.key not in known:
                yield True, f"{patch.key}: talosctl refuses it: {verdict.reason}; {fix}"
                return  # without it, a later patch might fail for no fault of its own

    firsts = {template.nodes[0] for template in fold(nodes, partial(source, plan))}
    for answers in together(lambda node: list(ask(node)), [node for node in nodes if node.name in firsts], 4):
        yield from answers


def _opened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _opened(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_opened(each) for each in value]
    return PLACEHOLDER if is_sealed(value) else value
