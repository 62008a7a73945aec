"""`kubewright backup`"""

import os
from pathlib import Path

import click

from kubewright.model.errors import KubewrightError
from kubewright.operations.cli import options
from kubewright.operations.recovery import backup_file, places, procedures, retention


@click.command()
@click.argument("file", default="", type=click.Path(readable=False))
@options.stack
@options.cluster
@options.passphrase_file
@click.option("--snapshot", metavar="PATH", help="Use this etcd snapshot, when the cluster cannot give one.")
@click.option("--verify", is_flag=True, help="Check the backup FILE. For a folder, take one and read it back.")
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=1),
    help="Once the new backup is verified, delete all but the newest N of this cluster's in the folder.",
)
def command(
    file: str,
    stack: str | None,
    cluster: str | None,
    passphrase_file: Path | None,
    snapshot: str | None,
    verify: bool,
    keep: int | None,
) -> None:
    """Write the identity, the Plan and an etcd snapshot to one encrypted file.

    FILE is a path, or s3://BUCKET/KEY. It may be a folder, which is made if FILE ends in a slash. The default name is
    STACK-TIME.backup.
    """
    if snapshot and (kind := places.scheme(snapshot)):
        raise KubewrightError(f"--snapshot: {kind}... is a URL; give a file from .kubewright/snapshots")
    place = places.at(file)
    if not (in_folder := place.is_folder()):
        if keep:
            raise KubewrightError(f"--keep: {place} is not a folder; give one, with a slash at its end")
        if verify:
            if stack or cluster or snapshot:
                raise KubewrightError(
                    f"--verify: only checks {place}; leave out --stack, --cluster and --snapshot, or give a folder"
                )
            if not place.is_file():
                raise KubewrightError(f"--verify: {place} does not exist; give a backup, or a folder for a new one")
            _verify(place, options.passphrase(passphrase_file))
            return
        if place.is_file():
            raise KubewrightError(f"{place}: exists; give another name, or a folder")
    secret = options.passphrase(passphrase_file, new=True)
    backup = procedures.take(stack, Path(snapshot) if snapshot else None, cluster)
    written = place / retention.name_of(backup) if in_folder else place
    backup_file.write(backup, written, secret)
    if backup.snapshot:
        backup.snapshot.close()  # which frees its room
    click.echo(f"Wrote {written}")
    if verify or keep:
        _verify(written, secret)
    if keep:
        for line in retention.prune(place, backup, keep):
            click.echo(line)


def _verify(place: places.Place, secret: str) -> None:
    backup = backup_file.read(place, secret)
    backup_file.require_snapshot(backup)
    etcd = f", with {backup.snapshot.seek(0, os.SEEK_END) / 2**20:.0f} MiB of etcd" if backup.snapshot else ""
    click.echo(f"Verified {place}: {backup.job.plan.name} as it was on {backup.taken:%F at %R} UTC{etcd}")
