"""Gets a machine ready to join."""

from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import NotYet, say, wait
from kubewright.operations.steps.live import Live


def wipe_node(live: Live, node: Node) -> None:
    live.distribution.reset(node)

    def blank() -> None:
        if (now := live.distribution.probe(node)) is not Presence.BLANK:
            raise NotYet(f"it is {now.value}")

    wait(node.name, "the reset", blank, live.limits.timeout)


def make_blank(live: Live, node: Node, presence: Presence) -> None:
    """Wipe what an earlier attempt left, and do the part of the set-up that needs no other node."""
    if presence is not Presence.BLANK:
        say(node.name, "wiping an unfinished or outdated set-up")
        wipe_node(live, node)
    if live.may_lag(node):
        _resize(live, node)
    live.hypervisor.supply(node)
    live.distribution.provision(node)


def _resize(live: Live, node: Node) -> None:
    """An unfinished run made the machine, perhaps for another Plan, and the rollout looks at members only."""
    pending = live.hypervisor.pending(node)
    if pending.live:
        say(node.name, f"updating: {', '.join(pending.live)}")
        live.hypervisor.update(node)
    if pending.disruptive:
        live.restart(node, pending.disruptive)
