"""`kubewright reset`"""

import sys

import click

from kubewright.model.config.problems import show
from kubewright.model.errors import KubewrightError
from kubewright.model.words import some
from kubewright.operations.cli import options, upkeep
from kubewright.operations.project import stack_state
from kubewright.operations.upkeep import reset


@click.command()
@options.stack
@options.cluster
@click.option("--confirm", metavar="NAME", help="The cluster's name, in place of typing it when asked.")
@click.option("--wipe-data", is_flag=True, help="Empty the data disks too.")
def command(stack: str | None, cluster: str | None, confirm: str | None, wipe_data: bool) -> None:
    """Wipe Kubernetes and keep the machines. The next `pulumi up` gives an empty cluster."""
    stack = stack_state.selected(stack)
    live = upkeep.live(stack_state.stored(stack, cluster))
    plan = live.plan
    if not live.has_kubernetes:
        raise KubewrightError(f"cluster.distribution is {plan.distribution}, so there is no Kubernetes to wipe")
    click.echo(f"This deletes every Kubernetes object of {plan.name}, and all that its pods keep on boot disks.")
    if with_disks := [node.name for node in plan.nodes if node.disks]:
        click.echo(f"The data disks of {some(with_disks)} are {'emptied' if wipe_data else 'kept'}.")
    if plan.addons.csi:
        click.echo("The CSI's volumes stay on their storage, with no claim; delete the claims first to delete them.")
    if confirm is None and not sys.stdin.isatty():
        raise KubewrightError(f"nothing was done, as there is no terminal to ask at; add --confirm {plan.name}")
    given = click.prompt("The cluster's name", err=True) if confirm is None else confirm
    if given.strip() != plan.name:
        raise KubewrightError(f"nothing was done: {show(given)} is not this cluster's name, {plan.name}")
    reset.wipe(live, wipe_data)
    reset.forget_cluster(stack, cluster)
    click.echo(f"{plan.name} is wiped. `pulumi up` makes an empty cluster on its {len(plan.nodes)} machines.")
