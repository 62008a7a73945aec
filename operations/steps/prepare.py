"""Before any machine is made or replaced: check, make room, and refuse while nothing has moved."""

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.https import Unavailable
from kubewright.operations.machines.base import Machine
from kubewright.operations.progress import say, together, wait
from kubewright.operations.steps.claim import provide_image
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.gate import require_healthy_others
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.removal import batches, forget, is_working, local_volumes, take_out
from kubewright.operations.steps.snapshots import keep_snapshot


def prepare(live: Live) -> None:
    _preflight(live)
    machines = live.hypervisor.inventory()
    # By the mark, and not by the run alone: a step can run again after the machine has been replaced.
    rebuilding = [n for n in live.run.rebuilding if n.name in machines and machines[n.name].mark.birth == n.birth]
    doomed = {node.name for node in rebuilding}
    staying = [node for node in live.plan.nodes if node.name in machines and node.name not in doomed]
    started = [node for node in staying if node.name in live.run.stopped and not machines[node.name].running]
    for node in live.plan.nodes:
        if node.name in doomed:
            provide_image(live, node)  # now, or a dead URL would show only after the old machine is gone
    _start(live, started)
    if live.has_kubernetes and live.run.established:
        _wake_control_plane(live, staying, [*rebuilding, *live.run.departing], machines)
        _resume(live, staying)
        vanished = [node for node in live.plan.nodes if node.name not in machines]
        if lost := [node.name for node in vanished if node.name not in live.run.creating]:
            raise KubewrightError(f"{', '.join(lost)}: the machine is gone; run `pulumi up --refresh` to make it again")
        _make_room(live, rebuilding, vanished)
    _sweep(live, machines)


def _preflight(live: Live) -> None:
    creating = [node for node in live.plan.nodes if node.name in live.run.creating]
    findings = [*live.hypervisor.findings(creating), *live.distribution.findings()]
    for finding in findings:
        if not finding.blocking:
            say("warning", str(finding))
    if blocking := [str(finding) for finding in findings if finding.blocking]:
        raise KubewrightError("\n".join(blocking))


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
                "every control plane's machine is gone, and etcd with it; run `pulumi destroy`, and then "
                "`kubewright restore` or, for an empty cluster, `pulumi up`"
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
        try:
            wait("etcd", "a quorum", live.etcd.members, live.limits.timeout if asleep else live.limits.health_timeout)
        except NodeError as error:
            raise KubewrightError(
                f"{error}. Bring a majority of the control planes back, or restore a backup (docs/recovery.md)"
            ) from None
    wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)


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


def _make_room(live: Live, rebuilding: list[Node], vanished: list[Node]) -> None:
    registered, members, off = live.kube.nodes(), live.etcd_members(), live.powered_off()
    leaving = [*rebuilding, *live.run.departing]
    _require_consent(live, leaving)
    states = together(lambda node: is_working(live, node, registered.get(node.name), off), leaving)
    working = [node for node, state in zip(leaving, states, strict=True) if state]
    dead = [n for n in (*leaving, *vanished) if n not in working and (n.name in registered or member_of(n, members))]
    disrupted = working + [n for n in live.plan.nodes if n.name in live.run.disrupting and n.name in registered]

    # The dead go whatever else is wrong, and so does a node that a killed run was already at.
    excused = [n.name for n in dead] + [name for name, found in registered.items() if is_disrupted(found)]
    for role in (True, False):
        if group := [node for node in disrupted if node.is_control_plane is role and node.name not in off]:
            first = min(group, key=lambda node: not live.unready(registered.get(node.name)))
            require_healthy_others(live, [first], excused)
    _require_three_for_upgrade(live, [n for n in (*dead, *rebuilding) if member_of(n, members)], len(members))

    if any(node.is_control_plane for node in (*dead, *disrupted)):
        keep_snapshot(live)
    for node in dead:
        say(node.name, "is dead or never joined; taking it out with no drain")
        forget(live, node)
    for batch in batches([node for node in rebuilding if node in working], live.limits.batch):
        take_out(live, batch)


def _require_consent(live: Live, leaving: list[Node]) -> None:
    problems = [
        f"{node.name}: holds the only copy of {', '.join(claims)}; "
        f"move the data, or add {node.name} to rollout.allowDataLoss"
        for node in leaving
        if node.name not in live.limits.allow_data_loss and (claims := local_volumes(live, node))
    ]
    if problems:
        raise KubewrightError("\n".join(problems))


def _require_three_for_upgrade(live: Live, going: list[Node], members: int) -> None:
    """Of two members, neither may restart; and a third can join first only at the version that they run."""
    if not going or members - len(going) != 2:
        return
    running = live.kube.get("/version")["gitVersion"].removeprefix("v")
    if any(node.kubernetes_version != running for node in live.plan.control_planes):
        raise KubewrightError(
            f"cluster.kubernetesVersion: cannot change while {going[0].name} is replaced, as etcd has two members "
            f"meanwhile; keep {running} for this `pulumi up`, and upgrade in the next"
        )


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
