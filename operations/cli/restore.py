"""`kubewright restore`"""

from pathlib import Path

import click

from kubewright.operations.cli import options
from kubewright.operations.recovery import backup_file, places, procedures


@click.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--check", is_flag=True, help="Only find out whether it would work. Run this before `pulumi destroy`.")
@options.passphrase_file
def command(file: str, check: bool, passphrase_file: Path | None) -> None:
    """Bring a backed-up cluster back on new machines.

    FILE is a path, or s3://BUCKET/KEY. The backup names its stack, which must be empty. The stack file
    says which machines to make.
    """
    backup = backup_file.read(places.at(file), options.passphrase(passphrase_file))
    if check:
        for line in procedures.check_restore(backup):
            click.echo(line)
        click.echo(f"Nothing was found that would stop a restore of {backup.job.plan.name} from {file}.")
        return
    procedures.restore(backup)
    click.echo(f"Restored {backup.job.plan.name} as it was on {backup.taken:%F at %R} UTC.")
