"""What a preview, a failure and a success end with. Each must leave room for Pulumi's own lines on one screen."""

from collections.abc import Sequence
from textwrap import shorten

from kubewright.model import folding
from kubewright.model.change import Change
from kubewright.model.plan import Plan
from kubewright.model.report import describe

# Lines of changes. Pulumi orders its messages at random, so in an update they may stand below an error.
_IN_PREVIEW, _IN_UPDATE = 20, 8


def announcement(plan: Plan, changes: Sequence[Change], notes: Sequence[str], stack: str, preview: bool) -> str:
    more = f"`kubewright plan Pulumi.{stack}.yaml --stack {stack}` lists each"
    lines = [describe(changes, _IN_PREVIEW if preview else _IN_UPDATE, more)] if changes else []
    lines += folding.notes(notes, (node.name for node in plan.nodes))
    if not preview:  # a provider's error names no next step
        lines.append(f"If this run stops, `pulumi up --stack {stack}` goes on from there.")
    return "\n".join(lines)


def failure(error: str, verb: str) -> str:
    """Pulumi shows all that a step printed, so only its end is sure to be on the screen."""
    lines = error.splitlines()
    cause = [f"Cause: {shorten(lines[0], 300, placeholder=' ...')}"] if len(lines) > 5 or len(error) > 600 else []
    look = "doctor" if verb == "prepare" else "status"
    return "\n".join([*lines, *cause, f"Next: mend that (`kubewright {look}` helps), and run `pulumi up` again."])


def usage(plan: Plan, stack: str) -> str:
    commands = {
        f"kubeconfig --stack {stack}": "then `kubectl get nodes`; --merge adds it to ~/.kube/config",
        f"talosconfig --stack {stack}": "for talosctl",
        f"ssh --stack {stack} {plan.nodes[0].name}": "log in to a node",
        f"inventory --stack {stack}": "for Ansible",
        f"status --stack {stack}": "the nodes, their addresses and their health",
    }
    talos = plan.distribution_spec.own_os
    lacking = {"kubeconfig": not plan.endpoint, "talosconfig": not talos, "ssh": talos, "inventory": plan.endpoint}
    commands = {command: why for command, why in commands.items() if not lacking.get(command.split()[0])}
    width = max(map(len, commands))
    what = f"Kubernetes {plan.kubernetes_version} at {plan.endpoint}" if plan.endpoint else "the machines"
    return "\n".join([f"To use {what}:", *(f"  kubewright {it:<{width}}  # {why}" for it, why in commands.items())])
