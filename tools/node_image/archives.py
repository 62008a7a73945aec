"""Writes tar files and container image archives whose bytes depend on their content alone."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# Not zero, which several programs read as "no such file".
MTIME = 1_735_689_600


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


Entry = Path | bytes | Link | Folder


def add(tar: tarfile.TarFile, name: str, entry: Entry) -> None:
    """Adds one member, owned by root. A file is executable if it looks so, because a wheel may lose modes."""
    info = tarfile.TarInfo(name)
    info.mtime = MTIME
    if isinstance(entry, Link):
        info.type, info.linkname, info.mode = tarfile.SYMTYPE, entry.target, 0o777
        tar.addfile(info)
    elif isinstance(entry, Folder):
        info.type, info.mode = tarfile.DIRTYPE, entry.mode
        tar.addfile(info)
    else:
        with entry.open("rb") if isinstance(entry, Path) else io.BytesIO(entry) as content:
            info.mode = 0o755 if content.read(4).startswith((b"#!", b"\x7fELF")) else 0o644
            info.size = content.seek(0, io.SEEK_END)
            content.seek(0)
            tar.addfile(info, content)


def write(path: Path, entries: Mapping[str, Entry]) -> Path:
    """Writes a tar of the entries and the folders above them."""
    folders = {str(parent): Folder() for name in entries for parent in PurePosixPath(name).parents[:-1]}
    with tarfile.open(path, "w") as tar:
        for name, entry in sorted({**folders, **entries}.items()):
            add(tar, name, entry)
    return path


def sha256(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def seal(path: Path) -> None:
    """Records a file's digest beside it, so that later runs need not read hundreds of megabytes."""
    path.with_suffix(".sha256").write_text(sha256(path))


def sealed_digest(path: Path) -> str:
    return path.with_suffix(".sha256").read_text()


def fingerprint(*ingredients: str | Path) -> str:
    """A short name for a cache entry that changes with any of these strings or files."""
    digest = hashlib.sha256()
    for ingredient in ingredients:
        digest.update((sha256(ingredient) if isinstance(ingredient, Path) else ingredient).encode() + b"\0")
    return digest.hexdigest()[:12]


def image(tags: Sequence[str], layers: Mapping[str, Path], settings: Mapping[str, object]) -> dict[str, Entry]:
    """The members of an archive that `docker load` and `ctr images import` both read. Layers go by digest."""
    config = {
        "architecture": "amd64",
        "os": "linux",
        "created": "2025-01-01T00:00:00Z",
        "config": {"Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], **settings},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in layers]},
    }
    files = {f"{digest}.tar": path for digest, path in layers.items()}
    manifest = [{"Config": "config.json", "RepoTags": list(tags), "Layers": list(files)}]
    return {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode(), **files}
