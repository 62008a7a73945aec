"""`kubewright restore`"""

from pathlib import Path

import click

from kubewright.operations.cli import options
from kubewright.operations.kit import backup_file, recovery


@click.command()
@click.argument("file", type=options.FILE)
@options.passphrase_file
def command(file: Path, passphrase_file: Path | None) -> None:
    """Bring a backed-up cluster back on new machines.

    The backup names its stack, which must be empty. The stack file says which machines to make.
    """
    backup = backup_file.read(file, options.passphrase(passphrase_file))
    recovery.restore(backup)
    click.echo(f"Restored {backup.job.plan.name} as it was on {backup.taken:%F at %R} UTC.")
