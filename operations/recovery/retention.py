"""The names of backups in a folder, and which of them have had their time."""

import re
from collections.abc import Iterator

from kubewright.model.errors import KubewrightError
from kubewright.operations.recovery import encryption
from kubewright.operations.recovery.backup_file import Backup
from kubewright.operations.recovery.places import Place


def name_of(backup: Backup) -> str:
    return f"{backup.stored.label(backup.stack)}-{backup.taken:%Y%m%dT%H%M%SZ}.backup"


def prune(folder: Place, verified: Backup, keep: int) -> Iterator[str]:
    """Delete all but `keep` of this cluster's backups, and tell of each. `verified` stays, whatever the others' dates.

    A name proves nothing, since another project's stack may have the same; a file's first line says whose it is.
    """
    pattern = re.escape(verified.stored.label(verified.stack)) + r"-\d{8}T\d{6}Z\.backup"
    others = {name for name in folder.names() if re.fullmatch(pattern, name)} - {name_of(verified)}
    ours = []
    for place in (folder / name for name in sorted(others, reverse=True)):
        try:
            owner = encryption.owner_of(place.start(encryption.HEADER_LIMIT))
        except KubewrightError as error:  # as of one that has gone to cold storage
            yield f"Left alone: {error}"
            continue
        if owner == verified.owner:
            ours.append(place)
        else:
            yield f"Left alone: {place}: is {'of another cluster' if owner else 'not a backup of this format'}"
    for place in reversed(ours[keep - 1 :]):
        place.delete()
        yield f"Deleted {place}"
