"""`kubewright plan`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from kubewright.model.between_files import compare_files
from kubewright.model.changes import Change, changes, describe, markdown, refusals
from kubewright.model.errors import ConfigError
from kubewright.model.intent import first_in_line
from kubewright.model.load import parse, warnings
from kubewright.model.report import node_summary, node_table
from kubewright.model.words import some
from kubewright.operations.cli import options
from kubewright.operations.inspection.patches import review
from kubewright.operations.project.stack_files import blaming, name_for, read_config, stack_name
from kubewright.tools.project_files import OnDisk


@click.command()
@click.argument("file", type=options.FILE)
@click.option(
    "--from", "old_file", type=options.FILE, metavar="OLD_FILE", help="Compare with an earlier version of the file."
)
@click.option("--stack", "-s", metavar="NAME", help="Compare with what this stack's state says is running.")
@options.cluster
@options.as_json
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request's comment.")
def command(
    file: Path, old_file: Path | None, stack: str | None, cluster: str | None, as_json: bool, as_markdown: bool
) -> None:
    """Show a stack file's nodes, and what an edit would do to them.

    Changes nothing. Exits 1 if `pulumi up` would refuse the edit.
    """
    if old_file and stack:
        raise click.UsageError("give --from or --stack, not both")
    if cluster and not stack:
        raise click.UsageError("--cluster needs --stack")
    if as_json and as_markdown:
        raise click.UsageError("give --json or --markdown, not both")
    # Two versions of one file are one stack, whatever the copies are called.
    name = stack or stack_name(file) or name_for(old_file or file)
    with blaming(file):
        config = read_config(file)
    old, established = None, False
    first: Sequence[str] = ()
    if stack:
        from kubewright.operations.project.stack_state import history  # slow to import

        past = history(stack, cluster)
        old, established, first = past.standing, past.established, first_in_line(past)
    elif old_file:
        earlier = OnDisk(old_file.parent, instead=OnDisk(file.parent))
        with blaming(old_file):
            old_config = read_config(old_file, earlier)
            old = parse(old_config, name)
        if earlier.borrowed:
            click.echo(
                f"warning: {old_file} has no {some(sorted(earlier.borrowed))} beside it, so edits to that do not show; "
                "compare with a whole checkout, such as `git worktree add` makes",
                err=True,
            )
    with blaming(file):
        new = parse(config, name, old)
    comparing = bool(old_file or stack)
    if old and old_file:
        found, refused = compare_files(old_config, old, config, new)
    else:
        found, refused = changes(old, new, first), refusals(old if established else None, new)
    patches = review(old if established or old_file else None, new, refused)
    refused += patches.refusals

    for warning in (*warnings(new), *patches.warnings):
        if warning not in refused:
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


def _as_json(change: Change) -> dict[str, Any]:
    subject: dict[str, Any] = {"node": change.node, "wave": change.wave} if change.node else {"addon": change.addon}
    return subject | {"action": change.action, "reason": change.reason, "dataLoss": change.data_loss}
