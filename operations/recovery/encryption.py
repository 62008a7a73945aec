"""Encrypts a stream under a passphrase, in little memory.

age's own passphrase mode, which format 1 uses, cannot: pyrage takes only whole messages there, and sizes scrypt by the
machine's speed, to 512 MiB or more. So one line gives a salt, scrypt makes a key from the passphrase and that line, and
the rest is an age file for that key. Its public half is written nowhere, so only the passphrase can make such a file.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyrage
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from kubewright.model.identity import private_file, public_line

FORMAT = 2
HEADER_LIMIT = 200
_FORMAT_1 = b"age-encryption.org/v1\n"
_VERSION = re.compile(rb"kubewright-backup (\d+)\s")
_HEADER = re.compile(rb"kubewright-backup 2 (?P<owner>[0-9a-f]{32}) [0-9a-f]{32}\n")


class Unreadable(Exception):
    """The text follows the file's name."""


NOT_A_BACKUP = "is not a backup; give a file that `kubewright backup` wrote"
_WRONG = "the passphrase is wrong; give the one that it was made with"
_DAMAGED = "is cut short or damaged ({}); use another copy"


def require_known(version: int) -> None:
    if version > FORMAT:
        raise Unreadable(f"has format {version}, from a newer Kubewright; upgrade")


def owner_of(start: bytes) -> str | None:
    """What `encrypt` was told, from a file's first bytes."""
    return header["owner"].decode() if (header := _HEADER.match(start)) else None


def encrypt(source: IO[bytes], target: IO[bytes], secret: str, owner: str) -> None:
    header = f"kubewright-backup {FORMAT} {owner} {os.urandom(16).hex()}\n".encode()
    target.write(header)
    with _watched(target) as writer:
        pyrage.encrypt_io(source, writer, [pyrage.ssh.Recipient.from_str(public_line(_key(secret, header)))])


def decrypt(source: IO[bytes], target: IO[bytes], secret: str) -> None:
    """What `target` holds is authentic only once this has returned."""
    header = source.readline(HEADER_LIMIT)
    if header == _FORMAT_1:
        target.write(_decrypt_whole(header + source.read(), secret))
        return
    if not (version := _VERSION.match(header)):
        raise Unreadable(NOT_A_BACKUP)
    require_known(int(version[1]))
    if not _HEADER.match(header):
        raise Unreadable(_DAMAGED.format("in its first line"))
    identity = pyrage.ssh.Identity.from_buffer(private_file(_key(secret, header)).encode())
    with _watched(target) as writer:
        try:
            pyrage.decrypt_io(source, writer, [identity])
        except (pyrage.DecryptError, OSError) as error:  # the latter, for damage after age's header
            raise Unreadable(_WRONG if "No matching keys" in str(error) else _DAMAGED.format(error)) from None


def _decrypt_whole(data: bytes, secret: str) -> bytes:
    try:
        return bytes(pyrage.passphrase.decrypt(data, secret))
    except pyrage.DecryptError as error:
        # The first is said of the file's key, which comes before any content.
        raise Unreadable(_WRONG if "Decryption failed" in str(error) else _DAMAGED.format(error)) from None


def _key(secret: str, header: bytes) -> Ed25519PrivateKey:
    """The costs, 64 MiB four times over, are part of the format."""
    kdf = Scrypt(salt=header.rstrip(b"\n"), length=32, n=1 << 16, r=8, p=4)
    return Ed25519PrivateKey.from_private_bytes(kdf.derive(os.fsencode(secret)))


class _Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: BaseException | None = None

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except BaseException as failure:
            self.failure = failure
            raise

    def flush(self) -> None:
        """The file's owner does."""


@contextmanager
def _watched(file: IO[bytes]) -> Iterator[_Writer]:
    """pyrage ignores a failure of its last write, and reports other failures, and Ctrl-C, as its own."""
    writer = _Writer(file)
    try:
        yield writer
    except pyrage.EncryptError as error:
        raise (KeyboardInterrupt() if "KeyboardInterrupt" in str(error) else OSError(str(error))) from None
    finally:
        if writer.failure:
            raise writer.failure from None
