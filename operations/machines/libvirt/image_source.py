"""A base image on the operator's side: its name, and its verified, unpacked bytes.

`key` is where the stack file gives the image, for messages.
"""

import bz2
import gzip
import lzma
import os
import shutil
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import zstandard

from kubewright.model.errors import FixableError, KubewrightError
from kubewright.model.plan import Image
from kubewright.operations.reporting.progress import say
from kubewright.tools.setup import cache, download

SECTOR = 512
CHUNK = 2**20
_QCOW2 = b"QFI\xfb"
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}


def is_disk(first_sector: bytes) -> bool:
    """Whether this starts a qcow2 file, or a raw disk with a partition table."""
    return first_sector.startswith(_QCOW2) or first_sector[510:SECTOR] == b"\x55\xaa"


def _open(path: str, key: str) -> IO[bytes]:
    try:
        return Path(path).expanduser().open("rb")
    except OSError as error:
        problem = f"{key}.path: cannot read {path}: {error.strerror}"
        raise FixableError(problem, "build the image, or correct the path") from None


def _remembered_digest(path: str, key: str) -> str:
    """Each `up` asks, and an image is gigabytes. Nix sets every mtime to 1, hence the ctime and the inode."""
    with _open(path, key) as file:
        stat = os.fstat(file.fileno())
        stamp = f"{stat.st_dev}-{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        note = cache.root() / "image-digests" / stamp
        with suppress(OSError):
            if len(known := note.read_text()) == 64:
                return known
        digest = download.digest(file)
    if time.time() - stat.st_ctime > 2:  # a file could change again within one tick of its clock
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(digest)
    return digest


def volume_name(image: Image, key: str = "image") -> str:
    """By content where that is known, so that a new build at the same path is a new image."""
    if image.path and not image.sha256:
        return f"kubewright-{_remembered_digest(image.path, key)[:16]}.qcow2"
    return image.name


def _download(url: str, file: IO[bytes]) -> None:
    say("image", f"downloading {url}")
    reported = time.monotonic()

    def report() -> None:
        nonlocal reported
        if time.monotonic() - reported > 15:
            say("image", f"downloaded {file.tell() // CHUNK} MiB")
            reported = time.monotonic()

    try:
        # Talos's factory builds an image when it is first asked for, and is silent until then.
        download.copy(url, file, report, timeout=600)
    except (download.Unreachable, OSError) as error:
        reason = getattr(error, "reason", error)
        raise FixableError(f"cannot download the image {url}: {reason}", "check the URL, and try again") from None


def _scratch() -> IO[bytes]:
    return tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp")  # /tmp is often memory


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(SECTOR)
    file.seek(0)
    return head


def _unpacker(head: bytes) -> Callable[[Any], Any] | None:
    return next((unpack for magic, unpack in _UNPACKERS.items() if head.startswith(magic)), None)


def disk_size(file: IO[bytes], image: Image, key: str) -> int:
    """The size that a guest sees. Raises unless the file is a whole disk."""
    head, where = _head(file), image.path or image.url
    if not is_disk(head):
        raise FixableError(f"{key}: {where} is neither qcow2 nor a raw disk", "use a bootable disk image")
    if not head.startswith(_QCOW2):
        return file.seek(0, os.SEEK_END)
    backing_offset, _, _, size = struct.unpack(">QIIQ", head.ljust(SECTOR)[8:32])
    if backing_offset:
        raise FixableError(f"{key}: {where} needs a backing file", "flatten it with `qemu-img convert -O qcow2`")
    return int(size)


def _verify(image: Image, key: str, found: str, expected: str | None) -> None:
    if expected and found != expected.lower():
        fix = f"correct {key}.sha256, or get the right file" if image.sha256 else "it just changed: try again"
        raise FixableError(f"{key}: {image.path or image.url} has sha256 {found}, not {expected}", fix)


def inspect(image: Image, key: str) -> int | None:
    """Check a local image, and return its disk's size unless it is compressed."""
    assert image.path
    _verify(image, key, _remembered_digest(image.path, key), image.sha256)
    with _open(image.path, key) as file:
        return None if _unpacker(_head(file)) else disk_size(file, image, key)


@contextmanager
def opened(image: Image, key: str) -> Iterator[IO[bytes]]:
    """The disk's bytes. The checksum is that of the file as published, before any unpacking."""
    expected = image.sha256 or (_remembered_digest(image.path, key) if image.path else None)
    with ExitStack() as files:
        file = files.enter_context(_open(image.path, key) if image.path else _scratch())
        if not image.path and image.url:
            _download(image.url, file)
        _verify(image, key, download.digest(file), expected)
        if unpack := _unpacker(_head(file)):
            packed, file = file, files.enter_context(_scratch())
            try:
                shutil.copyfileobj(unpack(packed), file, CHUNK)
            except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
                raise KubewrightError(f"{key}: cannot unpack {image.path or image.url}: {error}") from None
        disk_size(file, image, key)
        yield file
