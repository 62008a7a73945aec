"""`kubewright stop`"""

import click

from kubewright.operations.cli import options, upkeep
from kubewright.operations.project import stack_state
from kubewright.operations.upkeep import power


@click.command()
@options.stack
@options.cluster
@options.yes
@click.option("--no-snapshot", is_flag=True, help="Do not save an etcd snapshot first.")
def command(stack: str | None, cluster: str | None, yes: bool, no_snapshot: bool) -> None:
    """Shut the whole cluster down: a snapshot, the workers, then the control planes."""
    found = stack_state.stored(stack, cluster)
    live = upkeep.live(found)
    upkeep.confirm(f"Shut down all {len(live.plan.nodes)} machines of {live.plan.name}?", yes)
    power.stop(live, snapshot=found.history.established and not no_snapshot)
    click.echo(f"{live.plan.name} is stopped. `kubewright start` brings it back.")
