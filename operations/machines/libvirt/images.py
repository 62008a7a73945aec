"""Base images in a pool.

libvirt cannot rename a volume, so an upload is made atomic by its order: the first sector goes last, and a volume
without it counts as absent. Uploads that overlap, from any machine, write the same bytes, and need no lock.
"""

import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Image, Plan
from kubewright.model.run import Credentials
from kubewright.operations.machines.libvirt import image_source
from kubewright.operations.machines.libvirt.host import Host, aiming_at, reachable
from kubewright.operations.machines.libvirt.image_source import CHUNK, SECTOR
from kubewright.operations.machines.libvirt.pool import GIB, Pool
from kubewright.operations.reporting.progress import say

_IMAGE_NAME = re.compile(r"kubewright-[0-9a-z.-]+\.(qcow2|raw)")
_DISK_NAME = re.compile(r".+\.[0-9a-f]{12}\.[0-9a-f]+\..+")
_fetching: dict[tuple[str, str], threading.Lock] = {}


def is_present(pool: Pool, name: str) -> bool:
    return name in pool.volumes() and image_source.is_disk(pool.host.read_volume(pool.name, name, 0, SECTOR))


def fetch(pool: Pool, image: Image, key: str) -> None:
    with _fetching.setdefault((pool.host.uri, image.name), threading.Lock()):
        name = image_source.volume_name(image, key)
        pool.ensure()
        if is_present(pool, name):
            return
        with image_source.opened(image, key) as file:
            size = file.seek(0, os.SEEK_END)
            say(pool.host.name, f"uploading the image {name} ({size // CHUNK} MiB)")
            with aiming_at(lambda: name in pool.volumes()):
                pool.create(name, size, "raw")
            file.seek(0)
            first_sector = file.read(SECTOR)
            pool.write(name, SECTOR, file)
            pool.write(name, 0, io.BytesIO(first_sector))
        pool.refresh()  # libvirt now sees the format and the size of the disk


def unused(plan: Plan, credentials: Credentials, wanted: bool) -> list[tuple[str, Callable[[], None]]]:
    """The images that back no disk, each with the function that deletes it. `wanted` includes the Plan's own."""
    assert plan.libvirt
    kept = set()
    for image in () if wanted else {node.image for node in plan.nodes if node.image}:
        with suppress(KubewrightError):  # its file is gone, so no volume can be matched to it
            kept.add(image_source.volume_name(image))
    found: list[tuple[str, Callable[[], None]]] = []
    for name, host in reachable(plan).items():
        pool, in_use = Pool(host, plan.libvirt.pool), _in_use(host)
        for each in pool.volumes():
            ours = _IMAGE_NAME.fullmatch(each) and not _DISK_NAME.fullmatch(each)
            if ours and each not in kept and (volume := pool.volume(each)).path not in in_use:
                label = f"{name}: {pool.name}/{each} ({volume.allocation / GIB:.1f} GiB)"
                found.append((label, partial(pool.delete, each)))
    return found


def _in_use(host: Host) -> set[str]:
    """The paths that a machine has attached, or that a volume of any pool is backed by."""
    paths = {source.get("file", "") for domain in host.domains() for source in domain.iterfind("devices/disk//source")}
    for pool in (Pool(host, name) for name in host.names("pool-list")):
        volumes = (pool.volume(name) for name in pool.volumes())
        paths.update(volume.backing[0] for volume in volumes if volume.backing)
    return paths
