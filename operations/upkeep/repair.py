"""From whatever `status` finds back to the Plan. Only what `pulumi up` would not do, or not get past, is done here."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubewright.model.errors import KubewrightError
from kubewright.model.history import StoredCluster, verb_of
from kubewright.model.load import parse
from kubewright.model.plan import Node
from kubewright.model.words import some
from kubewright.operations.addons.recorded import reapply
from kubewright.operations.clients.etcd import NoQuorum
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.distributions.base import Presence
from kubewright.operations.inspection.troubles import Remedy, Trouble
from kubewright.operations.project import stack_state
from kubewright.operations.reporting.progress import say, wait
from kubewright.operations.steps.drain import is_disrupted
from kubewright.operations.steps.live import Live, member_of
from kubewright.operations.steps.membership import forget, is_one_of_two
from kubewright.operations.steps.snapshots import keep_snapshot
from kubewright.operations.upkeep.power import power_on, restart_batch


def subjects(troubles: Sequence[Trouble], remedy: Remedy) -> list[str]:
    return list(dict.fromkeys(each.subject for each in troubles if each.remedy is remedy))


def steps(troubles: Sequence[Trouble]) -> Iterator[str]:
    """What a repair will do, in words."""
    for remedy in Remedy:
        if (names := subjects(troubles, remedy)) or remedy is Remedy.UP:
            yield remedy.value.format(some(names, 20))


def check_edits(stack: str, stored: StoredCluster) -> bool:
    """`pulumi up` would apply them too, unseen, so they are refused. False where that cannot be told."""
    past, settings = stored.history, stack_state.config(stack)
    if not (past.intent and past.finished and stack_state.describes(settings, stored) and stored.alone):
        return False
    if parse(settings, stack, past.standing) != past.intent.plan:
        raise KubewrightError(
            "the stack's config has edits that no `pulumi up` has applied, and a repair would apply them unseen; "
            f"take them back first (`kubewright plan Pulumi.{stack}.yaml --stack {stack}` shows them)"
        )
    return True


def _nodes(live: Live, troubles: Sequence[Trouble], remedy: Remedy) -> list[Node]:
    names = subjects(troubles, remedy)
    return [node for node in live.plan.nodes if node.name in names]


def revive(live: Live, troubles: Sequence[Trouble]) -> None:
    """Bring the API back, so that a second look sees what its outage hid."""
    power_on(live, _nodes(live, troubles, Remedy.START))
    if not live.has_kubernetes:
        return
    for node in _nodes(live, troubles, Remedy.RESTART):
        if node.is_control_plane and _has_nothing_to_lose(live, node):
            live.restart(node, ["the API is down"])
    wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)


def _has_nothing_to_lose(live: Live, node: Node) -> bool:
    """No gate can be asked without the API. Silence alone proves nothing: a firewall may be in our way."""
    if any(live.kube.is_ready(each.address) for each in live.plan.control_planes):
        return False
    try:
        members = live.etcd.members()
    except NoQuorum:
        return True
    except Unavailable:
        return live.distribution.probe(node) is not Presence.UNREACHABLE
    others = [member for member in members if member != member_of(node, members)]
    return not live.etcd.ailments(others)


def mend(live: Live, announced: Sequence[Trouble], troubles: Sequence[Trouble]) -> None:
    """A machine that has only just booted ails too, so none is restarted that was not `announced`."""
    if live.has_kubernetes:
        _clear(live, _nodes(live, troubles, Remedy.RENEW), subjects(troubles, Remedy.FORGET))
        for name in subjects(troubles, Remedy.UNCORDON):
            if not is_disrupted(live.kube.find(path := f"/api/v1/nodes/{name}")):  # that one is the rollout's
                live.kube.patch(path, {"spec": {"unschedulable": None}})
                say(name, "uncordoned")
        for name in subjects(troubles, Remedy.REAPPLY):
            say(name, "putting its objects back")
            reapply(live.kube, name, live.plan.addons.releases()[name].namespace)
    else:
        for node in _nodes(live, troubles, Remedy.UNCORDON):
            live.distribution.resume(node, whoever=True)
            say(node.name, "uncordoned")
    for node in _nodes(live, troubles, Remedy.RESTART):
        if node.name in subjects(announced, Remedy.RESTART):
            restart_batch(live, [node], "it does not work")


def _clear(live: Live, broken: list[Node], strays: list[str]) -> None:
    """Until the dead are out, every gate refuses."""
    members = live.etcd_members()
    unplanned = [member for member in members if str(member) in strays]
    if unplanned or any(member_of(node, members) for node in broken):
        keep_snapshot(live)
    ailing = live.etcd.ailments(members)
    for member in (each for each in unplanned if each in ailing):
        via = next(each for each in members if each not in ailing and not each.learner)
        wait(str(member), "its removal", partial(live.etcd.remove, member, via), live.limits.health_timeout)
        say(str(member), "removed from etcd")
    for node in broken:
        if not is_one_of_two(live, node):
            forget(live, node)
    for name in set(strays).intersection(live.kube.nodes()):
        live.kube.delete(f"/api/v1/nodes/{name}")
        say(name, "Node deleted")


def converge(stack: str, stored: StoredCluster) -> None:
    """Pulumi sees no drift inside a machine, so the rollout is made to run, and with it the later steps."""
    again = [f"--replace={each['urn']}" for each in stored.resources if verb_of(each) == "rollout"]
    if not stack_state.pulumi_aloud(stack, "up", "--refresh", "--yes", "--skip-preview", *again):
        raise KubewrightError("the repair did not finish; see to the error above, and run `kubewright repair` again")
