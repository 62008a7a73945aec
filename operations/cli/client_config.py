"""The command behind both `kubewright kubeconfig` and `kubewright talosconfig`."""

import os
from pathlib import Path

import click

from kubewright.model.errors import KubewrightError
from kubewright.operations.access.client_files import Kind, install, make_current
from kubewright.operations.cli import options
from kubewright.operations.project import stack_state


def _named(kind: Kind) -> list[Path]:
    return [Path(each) for each in os.environ.get(kind.upper(), "").split(os.pathsep) if each]


def _users_file(kind: Kind, default: str) -> Path:
    """Not the project's own file, which an activated shell names."""
    return next((path for path in _named(kind) if path.parent.name != ".kubewright"), Path(default).expanduser())


def command_for(kind: Kind, default: str) -> click.Command:
    @click.command(
        help=f"""Write the cluster's {kind}, with mode 0600.

        FILE defaults to .kubewright/STACK.{kind} (STACK-CLUSTER, among several), which an activated shell then uses,
        or with --merge to ${kind.upper()} or {default}. `-` prints it.
        """
    )
    @click.argument("file", required=False, type=options.FILE)
    @options.stack
    @options.cluster
    @click.option("--merge", is_flag=True, help="Keep the file's other contexts, and its current one.")
    @click.option("--force", is_flag=True, help="Replace what belongs to another cluster.")
    def write(file: Path | None, stack: str | None, cluster: str | None, merge: bool, force: bool) -> None:
        name = stack_state.selected(stack)
        stored = stack_state.cluster_in(state := stack_state.export(name), cluster)
        exported = None if cluster else stack_state.outputs(state).get(kind)  # a program may have changed it
        if not (text := exported or stored.client_configs().get(kind)):
            raise KubewrightError(f"the stack {name} has no {kind}; check cluster.distribution, and run `pulumi up`")
        if file == Path("-"):
            click.echo(text, nl=False)
            return
        if not (file or merge):
            click.echo(f"Wrote {make_current(kind, text, stored.label(name))}")
            return
        path = file or _users_file(kind, default)
        install(kind, text, path, merge, force)
        click.echo(f"{'Merged into' if merge else 'Wrote'} {path}")
        if not file and _named(kind) and path not in _named(kind):
            click.echo(f"This shell reads the project's own file until you run `unset {kind.upper()}`", err=True)

    return write
