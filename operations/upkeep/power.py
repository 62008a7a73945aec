"""Stopping, starting and restarting machines."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.words import some
from kubewright.operations.reporting.progress import say, together, wait
from kubewright.operations.steps import scheduler
from kubewright.operations.steps.disruption import batches, vacate
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.healthy import await_addons
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.service import await_well, return_to_service
from kubewright.operations.steps.snapshots import keep_snapshot


def running(live: Live, nodes: Sequence[Node]) -> list[Node]:
    off = live.powered_off()
    return [node for node in nodes if node.name not in off]


def stop(live: Live, snapshot: bool = True) -> None:
    """Workers first, so that their pods stop while the API still serves. Nothing is drained: there is nowhere to go."""
    planes = running(live, live.plan.control_planes)
    if snapshot and live.has_kubernetes and 2 * len(planes) > len(live.plan.control_planes):
        try:
            keep_snapshot(live)
        except KubewrightError as error:
            raise KubewrightError(f"{error}. Nothing was stopped; to stop anyway, add --no-snapshot") from None

    def shut_down(node: Node) -> None:
        say(node.name, "shutting down")
        live.hypervisor.stop(node)

    together(shut_down, running(live, live.plan.workers))
    together(shut_down, planes)


def power_on(live: Live, nodes: Sequence[Node]) -> None:
    """Those of the nodes that are off, control planes first. Returns once they answer."""
    machines = live.hypervisor.inventory()
    asleep = [node for node in nodes if node.name in machines and not machines[node.name].running]

    def wake(node: Node) -> None:
        say(node.name, "powering on")
        live.hypervisor.start(node)
        live.reach(node)

    together(wake, [node for node in asleep if node.is_control_plane])
    together(wake, [node for node in asleep if not node.is_control_plane])


def start(live: Live) -> None:
    nodes = live.plan.nodes
    power_on(live, nodes)
    if gone := sorted(live.powered_off()):
        raise KubewrightError(f"{some(gone)}: the machine is gone; run `kubewright repair` to make it again")
    together(live.reach, nodes)
    if live.has_kubernetes:
        wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)
        live.settle()
        # etcd still says of every Node that it is Ready, as it was when the cluster stopped.
        together(lambda node: await_well(live, node), nodes)
        await_addons(live)
    else:
        live.settle()
        together(live.await_services, nodes)


def restart(live: Live, nodes: Sequence[Node]) -> None:
    """Behind the gates of any roll. What an interrupted one left out of service comes back first."""
    restarted = _resume(live)
    todo = batches([node for node in nodes if node not in restarted], live.limits.batch)
    if live.has_kubernetes and any(node.is_control_plane for node in nodes):
        keep_snapshot(live)
    for done, batch in enumerate(todo):
        say("cluster", f"restart {done + 1} of {len(todo)}: {some([node.name for node in batch])}")
        restart_batch(live, batch)


def restart_batch(live: Live, batch: Sequence[Node], reason: str = "as asked") -> None:
    def cycle(node: Node) -> None:
        live.restart(node, [reason])
        if live.has_kubernetes:
            return_to_service(live, node)

    vacate(live, batch, deleting=False)
    together(cycle, batch)
    if not live.has_kubernetes:
        scheduler.return_to_service(live, batch)


def _resume(live: Live) -> list[Node]:
    """Returns those that were off, and so have now had their restart."""
    if not live.plan.distribution_spec.clustered:
        return []
    off = live.powered_off()
    if len(planes := live.plan.control_planes) == 1:
        power_on(live, planes)  # without it nobody can say whether it was being restarted
    if live.has_kubernetes:
        registered = wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)
        half_done = [node for node in live.plan.nodes if is_disrupted(registered.get(node.name))]
    else:
        half_done = scheduler.half_done(live, live.plan.nodes)
    power_on(live, half_done)
    for node in half_done:
        say(node.name, "an earlier command stopped in the middle of changing it")
        live.reach(node)
        if live.has_kubernetes:
            return_to_service(live, node)
        else:
            scheduler.return_to_service(live, [node])
    return [node for node in half_done if node.name in off]
