"""`kubewright images`: the OS images that destroy leaves on the hypervisors."""

from pathlib import Path
from pkgutil import resolve_name

import click

from kubewright.model.errors import KubewrightError
from kubewright.model.history import stored_clusters
from kubewright.model.load import parse
from kubewright.model.plan import Plan
from kubewright.model.run import Credentials
from kubewright.operations.cli import options
from kubewright.operations.clients.process import run
from kubewright.operations.project.stack_files import blaming, name_for, read_config
from kubewright.operations.project.stack_state import cluster_in, export, resources

_TOKEN = "kubewright:proxmoxToken"


@click.group()
def command() -> None:
    """Look after the OS images on the hypervisors."""


@command.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@options.stack
@options.cluster
@click.option("--all", "everything", is_flag=True, help="Also delete the images that this stack names.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
@options.yes
def prune(
    file: Path | None, stack: str | None, cluster: str | None, everything: bool, dry_run: bool, yes: bool
) -> None:
    """Delete Kubewright's images that no machine needs and that this stack does not name.

    Give the stack FILE when the stack has been destroyed. Another stack downloads its image again when it next
    makes a machine; do not prune while one is making machines.
    """
    if file and cluster:
        raise click.UsageError("give FILE or --cluster, not both")
    plan, credentials = _from_file(file, stack) if file else _from_state(stack, cluster)
    if not (unused := plan.backend_spec.unused_images):
        raise KubewrightError(f"{plan.backend} keeps its own images; see `docker image ls localhost/kubewright-node`")
    found = resolve_name(unused)(plan, credentials, everything)
    if not found:
        click.echo("There is no unused image.")
        return
    click.echo("\n".join(label for label, _ in found))
    if dry_run:
        return
    if not yes and not click.confirm(f"Delete these {len(found)}?"):
        raise KubewrightError("Nothing was deleted.")
    for _, delete in found:
        delete()
    click.echo(f"Deleted {len(found)}.")


def _from_state(stack: str | None, cluster: str | None) -> tuple[Plan, Credentials]:
    state = export(stack)
    if job := cluster_in(state, cluster).history.job:
        plans = [other.plan for each in stored_clusters(resources(state)) if (other := each.history.job)]
        nodes = tuple(node for plan in plans if plan.backend == job.plan.backend for node in plan.nodes)
        return job.plan.model_copy(update={"nodes": nodes}), job.credentials  # the others' images are named too
    if stack and (file := Path(f"Pulumi.{stack}.yaml")).exists():
        return _from_file(file, stack)
    raise KubewrightError("the stack has no cluster; give its file, as in `kubewright images prune Pulumi.lab.yaml`")


def _from_file(file: Path, stack: str | None) -> tuple[Plan, Credentials]:
    stack = stack or name_for(file)
    with blaming(file):
        config = read_config(file)
        plan = parse(config, stack)
    if _TOKEN not in config:
        return plan, Credentials()
    done = run(["pulumi", "config", "get", _TOKEN, f"--stack={stack}", f"--config-file={file}", "--non-interactive"])
    # After `pulumi stack rm` nothing can decrypt it, and the environment has to serve.
    return plan, Credentials(proxmox_token=None if done.returncode else done.stdout.decode().strip())
