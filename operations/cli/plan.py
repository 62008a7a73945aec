"""`kubewright plan`"""

import json
from pathlib import Path
from typing import Any

import click

from kubewright.model.changes import Change, changes, describe, markdown, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import parse, warnings
from kubewright.model.plan import Plan
from kubewright.model.report import node_summary, node_table
from kubewright.operations.cli import options
from kubewright.operations.stack_files import blaming, name_for, read_config, stack_name


@click.command()
@click.argument("file", type=options.FILE)
@click.option(
    "--from", "old_file", type=options.FILE, metavar="OLD_FILE", help="Compare with an earlier version of the file."
)
@click.option("--stack", "-s", metavar="NAME", help="Compare with what this stack's state says is running.")
@options.as_json
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request's comment.")
def command(file: Path, old_file: Path | None, stack: str | None, as_json: bool, as_markdown: bool) -> None:
    """Show a stack file's nodes, and what an edit would do to them.

    Changes nothing. Exits 1 if `pulumi up` would refuse the edit.
    """
    if old_file and stack:
        raise click.UsageError("give --from or --stack, not both")
    if as_json and as_markdown:
        raise click.UsageError("give --json or --markdown, not both")
    # Two versions of one file are one stack, whatever the copies are called.
    name = stack or stack_name(file) or name_for(old_file or file)
    with blaming(file):
        config = read_config(file)
    old, established = _earlier(old_file, stack, name)
    with blaming(file):
        new = parse(config, name, old)
    comparing = bool(old_file or stack)
    found = changes(old, new) if comparing or as_markdown else []
    refused = refusals(old, new) if old and established else []

    for warning in warnings(new):
        click.echo(f"warning: {warning}", err=True)
    if as_json:
        result: dict[str, Any] = {"nodes": [node_summary(node) for node in new.nodes]}
        result |= {"changes": [_as_json(change) for change in found]} if comparing else {}
        click.echo(json.dumps(result | ({"refusals": refused} if refused else {}), indent=2))
    elif as_markdown:
        click.echo(markdown(found, refused))
    else:
        click.echo(node_table(new) + (f"\n\n{describe(found)}" if comparing else ""))
    if refused:
        raise ConfigError(f"refused: {refusal}" for refusal in refused)


def _earlier(old_file: Path | None, stack: str | None, name: str) -> tuple[Plan | None, bool]:
    """The Plan to compare with, and whether a cluster runs by it."""
    if stack:
        from kubewright.operations.stack_state import history  # slow to import

        past = history(stack)
        return past.standing, past.established
    if not old_file:
        return None, False
    with blaming(old_file):
        return parse(read_config(old_file), name), True


def _as_json(change: Change) -> dict[str, Any]:
    subject = {"node": change.node} if change.node else {"addon": change.addon}
    return subject | {"action": change.action, "reason": change.reason, "dataLoss": change.data_loss}
