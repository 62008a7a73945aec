"""`kubewright adopt`"""

from pathlib import Path

import click

from kubewright.operations.cli import options
from kubewright.operations.recovery import backup_file, places, procedures


@click.command()
@click.argument("file", type=click.Path(readable=False))
@options.passphrase_file
def command(file: str, passphrase_file: Path | None) -> None:
    """Rebuild a lost state from a backup, around the machines that run.

    Changes no machine. FILE is a path, or s3://BUCKET/KEY. The backup names its stack, which must have
    no machines in its state.
    """
    backup = backup_file.read(places.at(file), options.passphrase(passphrase_file))
    if procedures.adopt(backup):
        click.echo(f"Adopted {backup.job.plan.name}. The preview is empty.")
    else:
        click.echo(
            f"Adopted {backup.job.plan.name}, which has changed since the backup. Run `pulumi up` to finish: it takes "
            "newer machines over as they are, and disrupts only a node that differs from the stack file."
        )
