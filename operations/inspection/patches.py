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
from kubewright.model.talos_patches.forms import blind
from kubewright.model.talos_patches.reading import Patch, patches_of
from kubewright.model.talos_patches.rules import faults, told
from kubewright.model.talos_patches.traps import Fault
from kubewright.model.templates import Source, fold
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
    from kubewright.operations.distributions.talos.json_patches import result_at
    from kubewright.operations.distributions.talos.machine_config import generate, source, talos_of
    from kubewright.operations.distributions.talos.talosctl import client_version
    from kubewright.operations.distributions.talos.verdict import judge
    from kubewright.operations.reporting.progress import together

    identity = throwaway_identity()

    def given(node: Node, patches: list[Patch]) -> Source:
        return source(plan, node) | {"patches": [_opened(each.body) for each in patches]}

    def ask(node: Node) -> Iterator[tuple[bool, str]]:
        patches = patches_of(plan, node)
        while verdict := judge(given(node, patches), node, identity):
            fix, wanted, client = verdict.fix, talos_of(node).version, client_version()
            if verdict.by_talosctl and minor(client) != minor(wanted):
                fix += f". This is talosctl {client}, not {wanted}: {_INSTALL}"
            if verdict.place is None:
                yield True, f"{verdict.told(plan, node)[0]}; {fix}"
                return
            patch = patches.pop(verdict.place)
            if _opened(patch.body) != patch.body and not verdict.about_keys:
                yield (
                    False,
                    f"{patch.where()}: went unchecked, as it needs its encrypted values; `pulumi preview` has them",
                )
            elif patch.key not in known:
                yield True, f"{patch.where(verdict.path)}: {verdict.refusal}; {fix}"
                return  # without it, a later patch might fail for no fault of its own
        yield from ((True, told(fault)) for fault in seen_faults(node, patches) if fault.patch.key not in known)

    def seen_faults(node: Node, patches: list[Patch]) -> Iterator[Fault]:
        """The model's rules again, for the operations whose result shows only in the config."""
        seen: list[Patch] = []
        results: list[Patch] = []
        for count, patch in enumerate(patches, 1):
            if paths := blind(patch.body):
                config = generate(given(node, patches[:count]), node, identity).text
                results += (found := [patch._replace(body=result_at(config, path)) for path in paths])
                seen += found
            else:
                seen.append(patch)
        yield from (fault for fault in (faults(plan, node, seen) if results else ()) if fault.patch in results)

    firsts = {template.nodes[0] for template in fold(nodes, partial(source, plan))}
    for answers in together(lambda node: list(ask(node)), [node for node in nodes if node.name in firsts], 4):
        yield from answers


def _opened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _opened(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_opened(each) for each in value]
    return PLACEHOLDER if is_sealed(value) else value
