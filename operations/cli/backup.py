"""`kubewright backup`"""

from pathlib import Path

import click

from kubewright.model.errors import KubewrightError
from kubewright.operations.cli import options
from kubewright.operations.recovery import backup_file, procedures


@click.command()
@click.argument("file", default="", type=click.Path(readable=False))
@options.stack
@options.cluster
@options.passphrase_file
@click.option("--snapshot", metavar="PATH", help="Use this etcd snapshot, when the cluster cannot give one.")
def command(
    file: str, stack: str | None, cluster: str | None, passphrase_file: Path | None, snapshot: str | None
) -> None:
    """Write the identity, the Plan and an etcd snapshot to one encrypted file.

    FILE may be a folder, which is made if FILE ends in a slash. The default name is STACK-TIME.backup.
    """
    path, saved = backup_file.local(file), backup_file.local(snapshot) if snapshot else None
    if path.is_file():
        raise KubewrightError(f"{path}: exists; give another name, or a folder")
    secret = options.passphrase(passphrase_file, new=True)
    backup = procedures.take(stack, saved, cluster)
    if backup_file.names_folder(file):
        path /= f"{backup.stored.label(backup.stack)}-{backup.taken:%Y%m%dT%H%M%SZ}.backup"
    backup_file.write(backup, path, secret)
    click.echo(f"Wrote {path}")
