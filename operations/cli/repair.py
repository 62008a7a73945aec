"""`kubewright repair`"""

import click

from kubewright.model import folding
from kubewright.model.errors import KubewrightError
from kubewright.model.history import StoredCluster
from kubewright.model.plan import Plan
from kubewright.operations.cli import options, upkeep
from kubewright.operations.inspection.status import Survey
from kubewright.operations.inspection.troubles import Remedy, Trouble
from kubewright.operations.project import stack_state
from kubewright.operations.upkeep import repair


@click.command()
@options.stack
@options.cluster
@options.yes
def command(stack: str | None, cluster: str | None, yes: bool) -> None:
    """Bring the cluster from what `status` shows back to its Plan.

    Says what it will do, and asks. Exits 1 if something is left that only you can mend.
    """
    stack = stack_state.selected(stack)
    found = stack_state.stored(stack, cluster)
    live, troubles = upkeep.live(found), _look(found)
    if not troubles:
        click.echo(f"{live.plan.name} is healthy and as planned; there is nothing to repair.")
        return
    if not any(isinstance(each.remedy, Remedy) for each in troubles):
        raise KubewrightError(_left(troubles, live.plan))
    unedited = repair.check_edits(stack, found)
    lines = folding.notes([str(each) for each in troubles], (node.name for node in live.plan.nodes))
    click.echo("Found:\n" + "".join(f"  {line}\n" for line in lines))
    click.echo("A repair will:\n" + "".join(f"  {n}. {step}\n" for n, step in enumerate(repair.steps(troubles), 1)))
    if not unedited:
        click.echo("That also applies any edit since the last finished `up`; `pulumi preview` shows those.")
    upkeep.confirm("Go on?", yes)
    if found.history.established:
        repair.revive(live, troubles)
        repair.mend(live, troubles, _look(found))
        live.await_endpoint()  # the refresh reads the add-ons, and Talos may take a minute to move the VIP
    repair.converge(stack, found)
    if troubles := _look(stack_state.stored(stack, cluster)):
        raise KubewrightError(_left(troubles, live.plan))
    click.echo(f"{live.plan.name} is healthy and as planned.")


def _look(found: StoredCluster) -> list[Trouble]:
    survey = Survey(found.history, found.client_configs())
    survey.report()
    return survey.troubles


def _left(troubles: list[Trouble], plan: Plan) -> str:
    return "\n".join(folding.notes([f"{each}; {each.fix}" for each in troubles], (n.name for n in plan.nodes)))
