"""Removes the members of one wave, whose machines Pulumi replaces next."""

from collections.abc import Sequence

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.versions import order
from kubewright.model.words import some
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import say, together
from kubewright.operations.steps import scheduler
from kubewright.operations.steps.disruption import dismiss, remove, vacate
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.gate import require_working
from kubewright.operations.steps.join import join_nodes
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.membership import next_turn, out_of_service, working_and_dead
from kubewright.operations.steps.rollout import roll
from kubewright.operations.steps.service import await_working, unwell
from kubewright.operations.steps.volumes import require_consent


def take_out(live: Live, number: int) -> str:
    names, later = live.run.waves[number - 1], {name for wave in live.run.waves[number:] for name in wave}
    say("cluster", f"wave {number} of {len(live.run.waves)}: {some(names)}")
    doomed = live.keep_records(live.hypervisor.inventory())
    wave = [node for node in doomed if node.name in names]
    staying = [node for node in live.plan.nodes if node.name not in {*names, *later}]
    if live.has_kubernetes:
        _make_room(live, wave, staying, [node for node in live.plan.nodes if node.name in later], names)
        require_consent(live, wave)  # an earlier drain may have brought a volume here
        remove(live, *working_and_dead(live, wave))
    elif live.plan.distribution_spec.clustered:
        if wave:
            scheduler.require_working(live, wave, staying)
            dismiss(live, wave)
    elif running := [node for node in wave if live.distribution.probe(node) is not Presence.UNREACHABLE]:
        off = live.powered_off()
        together(live.reach, [node for node in staying if node.name not in off])
        vacate(live, running, deleting=True)
    return next_turn(live, 2 * number - 1, names)


def _make_room(live: Live, wave: list[Node], staying: list[Node], later: list[Node], names: Sequence[str]) -> None:
    """Join and mend what is out before more goes out: then a bad image costs one wave, however often it is tried.

    Nodes that serve nothing go whatever else is wrong.
    """
    of_workers = not any(n.is_control_plane for n in (*live.plan.nodes, *live.run.plan.nodes) if n.name in names)
    planes = [node for node in staying if node.is_control_plane]
    planes_due = of_workers and not any(node.is_control_plane for node in later)
    working = working_and_dead(live, wave)[0]
    serving = len(unwell(live, working)) < len(working)
    if planes_due and (serving or _upgrading(live)):
        _admit(live, planes)
        roll(live, planes)
    if not serving:
        return
    peers = staying if of_workers and not _upgrading(live) else planes
    if down := out_of_service(live, [node for node in later if of_workers or node.is_control_plane]):
        raise KubewrightError(
            f"{some(names)}: refusing to disrupt, because {some(down)} is out of service and has a later wave; "
            "run `pulumi up` again, which starts with the nodes that the last run found down"
        )
    _admit(live, peers)
    if not of_workers and not _upgrading(live):
        # A worker that a stopped run left out need not wait for the control planes, nor hold them up.
        _admit(live, [n for n in staying if not n.is_control_plane and n.name not in live.run.creating], patient=False)
    registered, members = live.kube.nodes(), live.answering(peers)
    ill = unwell(live, members)
    if mending := [node for node in members if node.name in ill or is_disrupted(registered[node.name])]:
        roll(live, mending)
    require_working(live, wave, members)


def _admit(live: Live, nodes: list[Node], patient: bool = True) -> None:
    registered = live.kube.nodes()

    def is_out(node: Node) -> bool:
        if (presence := live.distribution.probe(node)) is Presence.UNREACHABLE:
            return patient and node.name not in registered  # it may be booting
        return presence is not Presence.MEMBER or node.name not in registered

    if out := [node for node, found in zip(nodes, together(is_out, nodes), strict=True) if found]:
        join_nodes(live, out)
        together(lambda node: await_working(live, node), out)


def _upgrading(live: Live) -> bool:
    """Whether a control plane lags its version, so that a worker which joined now would be ahead of it."""
    registered = live.kube.nodes()
    return any(
        order(registered[node.name]["status"]["nodeInfo"]["kubeletVersion"])[0] < order(node.kubernetes_version)[0]
        for node in live.run.plan.control_planes
        if node.name in registered and node.kubernetes_version
    )
