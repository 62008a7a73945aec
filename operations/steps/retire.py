"""Removes the members that the Plan lacks. Pulumi deletes their machines afterwards."""

from kubewright.operations.reporting.progress import together
from kubewright.operations.steps.disruption import batches, dismiss, remove
from kubewright.operations.steps.drain import cordon, uncordon
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.membership import working_and_dead


def _without_kubernetes(live: Live) -> None:
    """All workers at once, or jobs would start on those that go next."""
    for batch in reversed(batches(live.run.departing, len(live.run.departing) or 1)):
        dismiss(live, batch)
        for node in batch:
            live.distribution.forget(node)
        live.settle()


def retire(live: Live) -> None:
    if not live.has_kubernetes:
        _without_kubernetes(live)
        return
    if live.run.departing or live.plan.addons.releases():
        # The pods of departing nodes need somewhere to go, and so do the add-ons, which come next.
        together(live.await_ready, live.answering(live.plan.nodes))
    if not live.run.departing:
        return
    working, dead = working_and_dead(live, live.run.departing)
    for node in working:
        cordon(live, node)  # all at the start, or pods would move from one departing node to the next
    try:
        remove(live, working[::-1], dead)
    except Exception:
        for node in working:
            uncordon(live, node)
        raise
    live.settle()
