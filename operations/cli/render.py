"""`kubewright render`"""

from datetime import date
from pathlib import Path

import click
import yaml

from kubewright.model.config.problems import pick, show
from kubewright.model.errors import KubewrightError
from kubewright.model.history import History
from kubewright.model.load import parse
from kubewright.model.placeholders import public_plan
from kubewright.model.run import Job, Run
from kubewright.operations.cli import options
from kubewright.operations.project import stack_state
from kubewright.operations.project.stack_files import blaming, name_for, read_config


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--node", metavar="NAME", help="Print this node's machine config.")
@click.option(
    "--addon", metavar="NAME", help="Print this release's values, and the objects that go with it; or manifests."
)
@click.option("--stack", "-s", metavar="NAME", help="Start from what this stack's state says is running.")
@options.cluster
@click.option("--show-secrets", is_flag=True, help="With --stack: print its real keys, and decrypt the file's values.")
def command(
    file: Path, node: str | None, addon: str | None, stack: str | None, cluster: str | None, show_secrets: bool
) -> None:
    """Print what a stack file gives a node or an add-on, as YAML documents.

    Needs no network, Pulumi or secret; for Talos it needs talosctl. Placeholders stand for keys, certificates and
    encrypted values.
    """
    if bool(node) == bool(addon):
        raise click.UsageError("give either --node or --addon")
    if show_secrets and not stack:
        raise click.UsageError("--show-secrets needs --stack, whose state holds the keys")
    with blaming(file):
        config = read_config(file)
    past = stack_state.history(stack, cluster) if stack else History()
    with blaming(file):
        if stack and show_secrets:
            plan = parse(stack_state.config(stack, file), stack, past.standing)
        else:
            plan = public_plan(config, stack or name_for(file), past.standing)
    if addon:
        from kubewright.operations.addons.render import render_addon

        click.echo(yaml.safe_dump_all(render_addon(plan, addon, show_secrets), sort_keys=False), nl=False)
        return
    from kubewright.operations.clients.certificates import throwaway_identity
    from kubewright.operations.distributions import distribution_for

    if not (found := plan.node(node or "")):
        fix = pick(node or "", [each.name for each in plan.nodes], "add it")
        raise KubewrightError(f"--node: {show(node)} is not a node of this stack; {fix}")
    if not show_secrets:
        job = Job(run=Run(serial=1, plan=plan, renew_before=date.max), identity=throwaway_identity())
    elif past.job:
        job = past.job.model_copy(update={"run": past.job.run.settled(plan)})
    else:
        raise KubewrightError(f"the stack {stack} has no keys yet; run `pulumi up`, or leave out --show-secrets")
    click.echo(distribution_for(job).show(found, show_secrets), nl=False)
