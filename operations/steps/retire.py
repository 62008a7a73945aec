"""Removes the members that the Plan lacks. Pulumi deletes their machines afterwards."""

from kubewright.operations.progress import together
from kubewright.operations.steps.drain import cordon, uncordon
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.removal import batches, forget, is_working, take_out


def retire(live: Live) -> None:
    if live.run.departing or live.plan.addons.releases():
        # The pods of departing nodes need somewhere to go, and so do the add-ons, which come next.
        together(live.await_ready, live.answering(live.plan.nodes))
    if not live.run.departing:
        return
    registered, off = live.kube.nodes(), live.powered_off()
    working = [node for node in live.run.departing if is_working(live, node, registered.get(node.name), off)]
    for node in live.run.departing:
        if node not in working:
            forget(live, node)
    for node in working:
        cordon(live, node)  # all at the start, or pods would move from one departing node to the next
    try:
        for batch in batches(working[::-1], live.limits.batch):
            take_out(live, batch)
    except Exception:
        for node in working:
            uncordon(live, node)
        raise
    live.settle()
