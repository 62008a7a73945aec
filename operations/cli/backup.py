"""`kubewright backup`"""

from pathlib import Path

import click

from kubewright.model.errors import KubewrightError
from kubewright.operations.cli import options
from kubewright.operations.kit import backup_file, recovery


@click.command()
@click.argument("file", required=False, type=options.FILE)
@options.stack
@options.passphrase_file
@click.option("--snapshot", type=options.FILE, help="Use this etcd snapshot, when the cluster cannot give one.")
def command(file: Path | None, stack: str | None, passphrase_file: Path | None, snapshot: Path | None) -> None:
    """Write the identity, the Plan and an etcd snapshot to one encrypted file.

    FILE may be a folder. The default name is STACK-TIME.backup.
    """
    if file and file.is_file():
        raise KubewrightError(f"{file}: exists; give another name, or a folder")
    secret = options.passphrase(passphrase_file, new=True)
    backup = recovery.take(stack, snapshot)
    path = file or Path()
    if path.is_dir():
        path /= f"{backup.stack}-{backup.taken:%Y%m%dT%H%M%SZ}.backup"
    backup_file.write(backup, path, secret)
    click.echo(f"Wrote {path}")
