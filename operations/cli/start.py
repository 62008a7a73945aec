"""`kubewright start`"""

import click

from kubewright.operations.cli import options, upkeep
from kubewright.operations.project import stack_state
from kubewright.operations.upkeep import power


@click.command()
@options.stack
@options.cluster
def command(stack: str | None, cluster: str | None) -> None:
    """Power a stopped cluster on, control planes first, and wait until it is healthy."""
    found = stack_state.stored(stack, cluster)
    live = upkeep.live(found)
    if found.history.finished:
        power.start(live)
        click.echo(f"{live.plan.name} is up.")
    else:
        power.power_on(live, live.plan.nodes)
        click.echo(f"The machines of {live.plan.name} are on. The last `pulumi up` did not finish; run it again.")
