"""`kubewright validate`"""

from pathlib import Path

import click

from kubewright.model import clear_passwords, unused_rules
from kubewright.model.errors import ConfigError
from kubewright.model.load import SealedConfigError, parse, warnings
from kubewright.model.refusals import refusals
from kubewright.operations.cli import options
from kubewright.operations.inspection.patches import review
from kubewright.operations.project.stack_files import blaming, name_for, read_config


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.FILE)
def command(files: tuple[Path, ...]) -> None:
    """Check stack files, with no network, Pulumi or secret.

    Exits 1 with every problem on standard error. Talos patches are checked with talosctl, if it is installed.
    """
    problems = []
    for file in files:
        try:
            with blaming(file):
                plan = parse(config := read_config(file), name_for(file))
                refused = refusals(None, plan)
                patches = review(None, plan, refused)
                if refused or patches.refusals:
                    raise ConfigError([*refused, *patches.refusals])
        except SealedConfigError as error:
            for problem in error.problems:
                click.echo(f"warning: {problem}", err=True)
            click.echo(f"{file}: valid, apart from the encrypted values")
        except ConfigError as error:
            problems += error.problems
        else:
            secrets = (*clear_passwords.problems(config), *unused_rules.tokens(plan, config))
            for warning in (*warnings(plan), *patches.warnings, *secrets):
                click.echo(f"warning: {file}: {warning}", err=True)
            count = f"{len(plan.nodes)} node{'s' * (len(plan.nodes) != 1)}"
            click.echo(f"{file}: valid ({plan.name}: {count} on {plan.backend}, distribution {plan.distribution})")
    if problems:
        raise ConfigError(problems)
