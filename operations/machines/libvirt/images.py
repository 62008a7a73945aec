"""Base images in a pool.

libvirt cannot rename a volume, so an upload is made atomic by its order: the first sector goes last, and a volume
without it counts as absent. Uploads that overlap, from any machine, write the same bytes, and need no lock.
"""

import io
import os
import re
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import IO

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Image, Plan
from kubewright.model.run import Credentials
from kubewright.operations.machines.libvirt import image_source
from kubewright.operations.machines.libvirt.host import Host, VirshError, aiming_at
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
            _write(pool, name, SECTOR, file)
            _write(pool, name, 0, io.BytesIO(first_sector))
        pool.refresh()  # libvirt now sees the format and the size of the disk


def _write(pool: Pool, name: str, offset: int, source: IO[bytes]) -> None:
    """Through a pipe, because virsh reads a file only from its start."""
    reader, writer = os.pipe()

    def feed() -> None:
        with open(writer, "wb") as pipe:
            shutil.copyfileobj(source, pipe, CHUNK)

    words = ("--pool", pool.name, "--vol", name, "--file", f"/dev/fd/{reader}", "--offset", str(offset))
    with ThreadPoolExecutor(1) as threads, open(reader, "rb"):  # closed first, which ends a feed that nobody reads
        feeding = threads.submit(feed)
        pool.host.virsh("vol-upload", *words, timeout=6 * 3600, pass_fds=[reader])
    if failure := feeding.exception():
        raise VirshError(f"the upload of {name} stopped: {failure}; try again")


def unused(plan: Plan, credentials: Credentials, wanted: bool) -> list[tuple[str, Callable[[], None]]]:
    """The images that back no disk, each with the function that deletes it. `wanted` includes the Plan's own."""
    assert plan.libvirt
    kept = set()
    for image in () if wanted else {node.image for node in plan.nodes if node.image}:
        with suppress(KubewrightError):  # its file is gone, so no volume can be matched to it
            kept.add(image_source.volume_name(image))
    found: list[tuple[str, Callable[[], None]]] = []
    for name, uri in plan.libvirt.hosts.items():
        host = Host(name, uri)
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
