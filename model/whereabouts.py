"""What a run remembers of its machines beyond the Plan: where they were found, and what they were made from."""

from kubewright.model import edits
from kubewright.model.history import History
from kubewright.model.plan import Image, Node, Plan

Hosts = dict[str, str]  # by node


def elsewhere(plan: Plan, history: History) -> tuple[Hosts, Hosts]:
    """The machines that the state has on another host than the Plan.

    The first were moved by a person or HA. The second migrate or have done so, which only a refresh tells the state.
    """
    last = history.intent
    moved: Hosts = {}
    left: Hosts = {}
    earlier = {node.name: node.host for node in (last.plan.nodes if last else ())}
    for node in plan.nodes:
        machine = history.machines.get(node.name)
        if last and machine and machine.host not in (None, node.host) and machine.mark.birth == node.birth:
            ours = earlier.get(node.name) != node.host or last.left.get(node.name) == machine.host
            (left if ours else moved)[node.name] = str(machine.host)
    return moved, left


def _image(node: Node) -> str:
    chosen = edits.chosen_image(node)
    return chosen.name if isinstance(chosen, Image) else chosen or ""


def images(plan: Plan, history: History) -> dict[str, str]:
    """By birth, the image of each machine that stands, unless its record in this Plan names it."""
    if not (last := history.intent):
        return {}
    made = {node.birth: _image(node) for node in last.plan.nodes} | last.images
    planned = {node.birth: _image(node) for node in plan.nodes}
    births = sorted(machine.mark.birth for machine in history.machines.values())
    return {birth: made[birth] for birth in births if made.get(birth) and made[birth] != planned.get(birth)}


def on_old_images(history: History) -> list[str]:
    """The nodes whose machine was made from another image than a new one would be."""
    if not (last := history.intent):
        return []
    return [
        node.name
        for node in last.plan.nodes
        if (machine := history.machines.get(node.name))
        and last.images.get(machine.mark.birth, _image(node)) != _image(node)
    ]
