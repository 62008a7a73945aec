"""`kubewright restart`"""

import click

from kubewright.model.config.problems import pick, show
from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node, Plan
from kubewright.model.words import some
from kubewright.operations.cli import options, upkeep
from kubewright.operations.project import stack_state
from kubewright.operations.upkeep import power


@click.command()
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@click.option("--pool", "pools", multiple=True, metavar="NAME", help="Every node of this pool.")
@click.option("--all", "everything", is_flag=True, help="Every node.")
@options.stack
@options.cluster
def command(
    nodes: tuple[str, ...], pools: tuple[str, ...], everything: bool, stack: str | None, cluster: str | None
) -> None:
    """Restart nodes in turn, each gated and drained as in any roll."""
    if bool(nodes or pools) == everything:
        raise click.UsageError("give NODE, --pool or --all")
    found = stack_state.stored(stack, cluster)
    live = upkeep.live(found)
    if not found.history.finished:
        raise KubewrightError("a `pulumi up` is running or did not finish; see that through first")
    chosen = _chosen(live.plan, nodes, pools) if not everything else list(live.plan.nodes)
    if held := [node.name for node in chosen if node.name in live.limits.hold]:
        raise KubewrightError(f"rollout.hold: keeps {some(held)} from being disrupted; name other nodes, or release")
    power.restart(live, chosen)
    click.echo(f"Restarted {some([node.name for node in chosen])}.")


def _chosen(plan: Plan, names: tuple[str, ...], pools: tuple[str, ...]) -> list[Node]:
    known = list(dict.fromkeys(node.pool for node in plan.nodes))
    for pool in (pool for pool in pools if pool not in known):
        raise KubewrightError(f"--pool: {show(pool)} is not a pool of {plan.name}; {pick(pool, known, 'add it')}")
    named = []
    for name in names:
        if not (node := plan.called(name)):
            fix = pick(name, [each.name for each in plan.nodes], "add it")
            raise KubewrightError(f"{show(name)} is not a node of {plan.name}; {fix}")
        named.append(node)
    return [node for node in plan.nodes if node in named or node.pool in pools]
