"""Runs just before Pulumi creates a machine, because providers adopt whatever has the name or id."""

from functools import lru_cache

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.distributions.base import Presence
from kubewright.operations.machines.base import Machine
from kubewright.operations.steps.live import Live


@lru_cache(maxsize=8)
def _live(job: str) -> Live:
    """Shared by a cluster's claims, so that they fetch an image once."""
    return Live(Job.model_validate_json(job))


def _holds_data(live: Live, node: Node, machine: Machine) -> bool:
    if not live.has_kubernetes:
        # Nothing tells a leftover from a machine that `adopt` found newer than its backup, so one that runs is kept.
        return live.run.established and live.hypervisor.adopts and machine.running and machine.mark.birth == node.birth
    if live.run.established:
        return live.kube.find(f"/api/v1/nodes/{node.name}") is not None
    # The state knows of no cluster, but with a supplied identity it may be the state that was lost.
    if live.run.supplied_identity is None:
        return False
    # Whatever its birth: one that was edited in place has another than a Plan without its past would give it.
    as_born = node.model_copy(update={"birth": machine.mark.birth})
    return not machine.running or live.distribution.probe(as_born) is not Presence.BLANK


def claim(live: Live, node: Node) -> None:
    if machine := live.hypervisor.occupant(node):
        if not _holds_data(live, node, machine):
            live.hypervisor.remove(machine)
        elif live.hypervisor.adopts and machine.mark.birth == node.birth:
            return
        else:
            raise KubewrightError(
                f"{node.name}: its machine exists and may be a member, but the stack's state lacks it; "
                "take it over with `kubewright adopt`, or delete the machine by hand"
            )
    provide_image(live, node)


def provide_image(live: Live, node: Node) -> None:
    if not live.hypervisor.has_image(node):
        live.distribution.announce_image(node)
        live.hypervisor.fetch_image(node)


def _require_departed(live: Live, node: Node) -> None:
    try:
        if live.kube.find(f"/api/v1/nodes/{node.name}") is None:
            return
        doubt = "it is still a member"
    except KubewrightError as error:
        doubt = f"it may still be a member ({error})"
    raise KubewrightError(
        f"{node.name}: its machine is gone, which this run learned too late, and {doubt}; run `pulumi up` again"
    )


def claim_machine(job: str, node: Node, member: bool = False) -> None:
    """`member`: the run took its machine for standing. `--replace` makes such a one, once the guard has seen it leave.

    So does `up --refresh --run-program`, which refreshes after the run is decided, so `prepare` has not taken it out.
    """
    if member and _live(job).has_kubernetes:  # any other scheduler takes a blank machine in a member's place
        _require_departed(_live(job), node)
    claim(_live(job), node)
