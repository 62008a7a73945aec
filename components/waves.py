"""Rebuilds, one wave after another. Pulumi replaces machines together only when nothing orders them."""

from collections.abc import Callable, Mapping, Sequence

from pulumi import Output, Resource

from kubewright.components.context import ClusterContext
from kubewright.components.steps import Steps
from kubewright.model.plan import Node


def in_waves(
    context: ClusterContext,
    steps: Steps,
    after: Sequence[Resource],
    others: Mapping[str, Output[str]],
    replace: Callable[[Node, Resource], tuple[Output[str], Sequence[Resource]]],
) -> tuple[Mapping[str, Output[str]], list[Resource]]:
    """take-out -> machines -> rejoin, for each wave. Returns all incarnations, and what later steps come after.

    `others` are the machines that have no wave, and come first.
    `replace` declares a node's machine after a step, and gives its incarnation and what else must precede its joining.
    Only `depends_on` links the waves: a shared input would make Pulumi delete all their machines at the start.
    """
    machines, last = dict(others), list(after)
    for number, wave in enumerate(context.waves, 1):
        take_out = steps.of_wave("take-out", number, last, list(others.values()) if number == 1 else [])
        made = {node.name: replace(node, take_out) for node in wave}
        machines |= {name: incarnation for name, (incarnation, _) in made.items()}
        guards = [guard for _, each in made.values() for guard in each]
        last = [steps.of_wave("rejoin", number, [take_out, *guards], [machines[name] for name in made])]
    return machines, last
