"""The last step. Its record says that a Plan was carried out."""

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.reporting.progress import NotYet, say, together, wait
from kubewright.operations.steps.gate import WAYS_FORWARD
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.workloads import workloads


def healthy(live: Live) -> None:
    nodes = live.placed(live.plan.nodes)
    off = live.powered_off()
    if down := [node.name for node in nodes if node.name in off]:
        raise KubewrightError(f"{', '.join(down)} is powered off or gone. {WAYS_FORWARD}.")
    if not live.has_kubernetes:
        together(lambda node: _finish_machine(live, node), nodes)
        up = "nodes are in service" if live.plan.distribution_spec.clustered else "machines are up"
        say("cluster", f"{len(nodes)} {up}")
        return
    together(live.await_ready, nodes)
    together(live.await_serving, live.plan.control_planes)
    together(live.await_services, nodes)
    together(lambda node: _require_current(live, node), [node for node in nodes if live.may_lag(node)])
    await_addons(live)
    say("cluster", f"healthy, with {len(nodes)} nodes")


def await_addons(live: Live) -> None:
    """And the API at its shared address."""
    timeout = live.limits.timeout
    if vip := live.plan.network.vip:
        live.await_api(vip, timeout)

    def running() -> None:
        if lagging := [lag for _, lag in workloads(live) if lag]:
            raise NotYet("; ".join(lagging[:5]))

    if live.expects_network:  # otherwise nothing can run before the user has installed one
        wait("cluster", "the add-ons", running, timeout)


def _require_current(live: Live, node: Node) -> None:
    """The rollout passes over a node that is down, and it may have come back since."""
    machine, system = live.hypervisor.pending(node), live.distribution.pending(node)
    if left := (*machine.live, *machine.disruptive, *live.hypervisor.misplaced(node), *system.disruptive):
        raise KubewrightError(f"{node.name}: still differs from the Plan ({', '.join(left)}); run `pulumi up` again")


def _finish_machine(live: Live, node: Node) -> None:
    live.reach(node)
    if node.name not in live.limits.hold:
        live.distribution.update(node)
    live.await_services(node)
