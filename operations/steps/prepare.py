"""Before any machine is made or replaced: check, clear away dead members, and refuse while nothing has moved."""

from kubewright.model.endpoint import for_runs
from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.model.versions import minor
from kubewright.operations.clients.etcd import NoQuorum
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.distributions.base import Presence
from kubewright.operations.machines.base import Machine
from kubewright.operations.reporting.progress import say, together, wait
from kubewright.operations.steps.claim import provide_image
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.gate import require_healthy_others
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.membership import (
    delete_node,
    forget,
    is_one_of_two,
    leave_etcd,
    next_turn,
    working_and_dead,
)
from kubewright.operations.steps.snapshots import keep_snapshot
from kubewright.operations.steps.volumes import require_consent, require_movable


def prepare(live: Live) -> str:
    _preflight(live)
    machines = live.hypervisor.inventory()
    rebuilding = live.keep_records(machines)
    doomed = {node.name for node in rebuilding}
    staying = [node for node in live.plan.nodes if node.name in machines and node.name not in doomed]
    started = [node for node in staying if node.name in live.run.stopped and not machines[node.name].running]
    for old in rebuilding:
        _check_successor(live, old)
    leaving = [*rebuilding, *(node for node in live.run.departing if node.name in machines)]
    restarting = [node for node in staying if node.name in live.run.disrupting]
    together(lambda node: live.hypervisor.require_free(node, deleting=node in leaving), [*leaving, *restarting])
    _start(live, started)
    if live.has_kubernetes and live.run.established:
        _wake_control_plane(live, staying, [*rebuilding, *live.run.departing], machines)
        _resume(live, staying)
        _forget_abandoned(live, machines)
        vanished = _vanished(live, machines)
        if live.run.new_endpoint:
            _require_endpoint(live)
        _check_moves(live, restarting)
        _clear_the_dead(live, rebuilding, vanished)
    elif not live.has_kubernetes:
        _check_moves(live, restarting)
    _sweep(live, machines)
    return next_turn(live, 0, live.run.waves[0] if live.run.waves else ()) if live.run.established else ""


def _vanished(live: Live, machines: dict[str, Machine]) -> list[Node]:
    """The planned nodes that have no machine, as the cluster last knew them."""
    old = {node.name: node for node in live.run.rebuilding}
    gone = [old.get(node.name, node) for node in live.plan.nodes if node.name not in machines]
    # The inventory leaves out what is on a lost host, and a person may have moved any of them there.
    expected = {*live.run.creating, *(old if live.plan.lost_hosts else ())}
    if missed := [node.name for node in gone if node.name not in expected]:
        raise KubewrightError(f"{', '.join(missed)}: the machine is gone; run `pulumi up --refresh` to make it again")
    return gone


def _preflight(live: Live) -> None:
    creating = [node for node in live.plan.nodes if node.name in live.run.creating]
    findings = [*live.hypervisor.findings(creating), *live.distribution.findings()]
    for finding in findings:
        if not finding.blocking:
            say("warning", str(finding))
    if blocking := [str(finding) for finding in findings if finding.blocking]:
        raise KubewrightError("\n".join(blocking))


def _check_successor(live: Live, old: Node) -> None:
    """Now, or a taken id, a dead URL or an unfit image would show only after the old machine is gone."""
    node = live.run.plan.node(old.name)
    assert node
    live.hypervisor.occupant(node)
    provide_image(live, node)
    live.distribution.check_successor(node, old)


def _check_moves(live: Live, nodes: list[Node]) -> None:
    together(lambda node: require_movable(live, node) if live.hypervisor.misplaced(node) else None, nodes)


def _start(live: Live, nodes: list[Node]) -> None:
    for node in nodes:
        say(node.name, "powering on")
    together(live.hypervisor.start, nodes)
    together(live.reach, nodes)


def _wake_control_plane(live: Live, staying: list[Node], leaving: list[Node], machines: dict[str, Machine]) -> None:
    """Without a quorum there is nothing to protect, and a killed restart of a sole control plane ends here."""
    try:
        live.etcd.members()
    except Unavailable:
        known = [node for node in live.control_planes if node.name in machines]
        if not known:
            raise KubewrightError(
                "every control plane's machine is gone, and etcd with it; try your backup with "
                "`kubewright restore --check`, run `pulumi destroy`, and then `kubewright restore` or, for an empty "
                "cluster, `pulumi up`"
            ) from None
        asleep = {node.name for node in known if not machines[node.name].running}
        # One that is to go still votes on its own removal. It may be going because it is broken, so nothing awaits it.
        for node in (node for node in leaving if node.name in asleep):
            say(node.name, "powering on, since etcd has no quorum without it")
            try:
                live.hypervisor.start(node)
            except KubewrightError as error:
                say(node.name, f"stays off ({error})")
        _start(live, [node for node in staying if node.name in asleep])
        _await_quorum(live, live.limits.timeout if asleep else live.limits.health_timeout)
    wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)


def _await_quorum(live: Live, timeout: float) -> None:
    """A restore throws data away, so being shut out of etcd is no reason to advise one."""
    advice = ""

    def quorate() -> None:
        nonlocal advice
        advice = "Check that this machine can reach the control planes, and that no firewall shuts it out"
        try:
            live.etcd.members()
        except NoQuorum:
            advice = "Bring a majority of the control planes back, or restore a backup (docs/recovery.md)"
            raise

    try:
        wait("etcd", "a quorum", quorate, timeout)
    except NodeError as error:
        raise KubewrightError(f"{error}. {advice}") from None


def _resume(live: Live, staying: list[Node]) -> None:
    """Bring back the nodes that a killed run left in mid-air; the rollout or the join then finishes with them."""
    registered, off = live.kube.nodes(), live.powered_off()
    for node in (node for node in staying if is_disrupted(registered.get(node.name))):
        say(node.name, "an earlier run stopped in the middle of changing it")
        if node.name in off:
            live.hypervisor.start(node)
        in_etcd = not node.is_control_plane or member_of(node, live.etcd_members())
        if live.reach(node) is not Presence.MEMBER or not in_etcd:
            forget(live, node)


def _forget_abandoned(live: Live, machines: dict[str, Machine]) -> None:
    taken = {node.address for node in (*live.plan.nodes, *live.run.plan.nodes, *live.run.departing)}
    for node in (node for node in live.run.abandoned if node.name not in machines):
        # etcd's members are found by address, which may be another node's by now.
        if node.is_control_plane and node.address not in taken and member_of(node, live.etcd_members()):
            keep_snapshot(live)
            leave_etcd(live, node)
        delete_node(live, node)


def _clear_the_dead(live: Live, rebuilding: list[Node], vanished: list[Node]) -> None:
    registered, off = live.kube.nodes(), live.powered_off()
    leaving = [*rebuilding, *live.run.departing]
    require_consent(live, leaving)
    working, dead = working_and_dead(live, [*leaving, *vanished])
    disrupted = working + [n for n in live.plan.nodes if n.name in live.run.disrupting and n.name in registered]

    # The dead go whatever else is wrong, and so does a node that a killed run was already at.
    excused = [n.name for n in dead] + [name for name, found in registered.items() if is_disrupted(found)]
    for role in (True, False):
        if group := [node for node in disrupted if node.is_control_plane is role and node.name not in off]:
            first = min(group, key=lambda node: not live.unready(registered.get(node.name)))
            require_healthy_others(live, [first], excused, cni=False)  # this run may be about to mend Cilium
    _require_no_downgrade(live, rebuilding)

    if any(node.is_control_plane for node in (*dead, *disrupted)):
        keep_snapshot(live)
    for node in dead:
        if not is_one_of_two(live, node):  # otherwise it waits for a third member to join
            say(node.name, "is dead or never joined; taking it out with no drain")
            forget(live, node)


def _require_no_downgrade(live: Live, rebuilding: list[Node]) -> None:
    """The Plan cannot tell how far an unfinished upgrade by waves came."""
    registered, wanted = live.kube.nodes(), live.plan.kubernetes_version or ""
    for node in rebuilding:
        version = node.kubernetes_version or ""
        if node.is_control_plane and minor(version) > minor(wanted) and not live.unready(registered.get(node.name)):
            raise KubewrightError(
                f"cluster.kubernetesVersion: {wanted} would downgrade {node.name}, which already serves {version}; "
                f"keep {version} or a later version"
            )


def _require_endpoint(live: Live) -> None:
    """Before the kubeconfig, the provider and the nodes are pointed at it."""
    endpoint = for_runs(live.plan) or ""
    try:
        live.await_api(endpoint, live.limits.health_timeout)
    except NodeError as error:
        raise KubewrightError(
            f"cluster.endpoint: {endpoint} does not serve this cluster's API ({error.problem}); "
            "point that name at the control planes, or put the old endpoint back"
        ) from None


def _sweep(live: Live, machines: dict[str, Machine]) -> None:
    """Delete machines whose creation was interrupted, and that the Plan has dropped since."""
    known = {node.name for node in (*live.plan.nodes, *live.run.departing)}
    leftovers = {name: machine for name, machine in machines.items() if name not in known}
    if live.run.supplied_identity and not live.run.established:
        return  # the state may be lost, and these may be members
    registered = live.kube.nodes() if leftovers and live.has_kubernetes and live.run.established else {}
    for name, machine in leftovers.items():
        if name in registered:
            say(name, "is a member, but neither the stack file nor the state has it; leaving it alone")
        else:
            say(name, "deleting the leftover of an interrupted run")
            live.hypervisor.remove(machine)
