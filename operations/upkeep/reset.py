"""Wipes Kubernetes and keeps the machines."""

from kubewright.model.errors import KubewrightError
from kubewright.model.history import Resource, StoredCluster, verb_of
from kubewright.model.plan import Node
from kubewright.operations.project import stack_state
from kubewright.operations.recovery import state_edits
from kubewright.operations.reporting.progress import say, together
from kubewright.operations.steps.blank import wipe_node
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.snapshots import keep_snapshot
from kubewright.operations.upkeep.power import power_on, running


def wipe(live: Live, data: bool) -> None:
    """Every machine must answer before the first is wiped: one that was missed would bring the old etcd back."""
    power_on(live, live.plan.nodes)
    nodes = running(live, live.plan.nodes)
    together(live.reach, nodes)
    if any(live.kube.is_ready(node.address) for node in live.plan.control_planes):
        keep_snapshot(live)

    def blank(node: Node) -> None:
        say(node.name, "wiping Kubernetes")
        wipe_node(live, node)
        if data and node.disks:
            say(node.name, "wiping its data disks")
            live.distribution.wipe_data(node)

    for role in (False, True):
        together(blank, [node for node in nodes if node.is_control_plane is role])


def _outlives(resource: Resource) -> bool:
    """Whether it stands for anything once Kubernetes is gone."""
    if state_edits.is_guard(resource) or resource["type"].startswith("kubernetes:"):
        return False
    return verb_of(resource) in (None, "intent", "prepare")


def forget_cluster(stack: str, cluster: str | None) -> None:
    """Leave the state as if the first `up` had stopped once the machines were made."""
    state = stack_state.export(stack)
    stored: StoredCluster = stack_state.cluster_in(state, cluster)
    last, standing = stored.history.intent, stored.history.standing
    if not (last and standing):
        raise KubewrightError("the stack's state has changed meanwhile; run `kubewright reset` again")
    run = stack_state.at_rest(last, standing, stored.history.finished).model_copy(
        update={"serial": last.serial + 1, "established": False, "restoring": False}
    )
    gone = {each["urn"] for each in stored.resources if not _outlives(each)}
    resources = state_edits.without(stack_state.resources(state), stored.urn, gone, run)
    stack_state.store(stack, state, resources)
