"""The pieces of POSIX shell that a first boot and the steps share. Every value that goes in is quoted."""

from posixpath import dirname
from shlex import quote

STATE = "/var/lib/kubewright"
RECORDS = f"{STATE}/applied"  # a file for each setting that the node has


def lines(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


def write(path: str, text: str, mode: str = "644") -> str:
    """Replace a file in one step. printf is built into the shell, so the text is in no process's arguments."""
    scratch = quote(f"{dirname(path)}/.kubewright-new")
    return lines(
        f"[ -d {quote(dirname(path))} ] || mkdir -p {quote(dirname(path))}",
        f"(umask 077; printf %s {quote(text)} >{scratch})",
        f"chmod {mode} {scratch}" if mode != "600" else "",
        f"mv -f {scratch} {quote(path)}",
    )


def begin(name: str) -> str:
    """Record that a part of the setting may be on the node, so that removing its key has something to undo."""
    return f"echo {name}_begun >{RECORDS}/{name}"
