"""Running talosctl, with no secret in its arguments or in a file that has a name."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

from kubewright.model.errors import KubewrightError
from kubewright.operations.clients import process
from kubewright.operations.reporting.progress import NotYet, redact

_UNANSWERED = re.compile(r"code = (Unavailable|DeadlineExceeded|Canceled)")
_WRAPPING = re.compile(
    r"\d+ errors? occurred:|rpc error: code = \w+ desc = |^\s*\* |^WARNING: .*older.*|^generating PKI and tokens$",
    re.MULTILINE,
)


class Failure(KubewrightError):
    """talosctl failed. `code` is the gRPC status, where it named one."""

    def __init__(self, output: str) -> None:
        codes = re.findall(r"code = (\w+)", output)
        self.code: str = codes[-1] if codes else ""
        # A refused config comes with a diff, whose context lines may hold any secret.
        text = _WRAPPING.sub("", re.split(r"^\s*diff:", output, flags=re.MULTILINE)[0])
        super().__init__(" ".join(redact(text).split()))


class Silence(Failure, NotYet):
    """No answer came, or the TLS handshake failed."""


class Untrusted(Silence):
    """The node's certificate is not from our authority."""


@dataclass(frozen=True)
class File:
    """An argument that names a file with this text, after `prefix`."""

    text: str = field(repr=False)
    prefix: str = ""


def talosctl(arguments: Sequence[str | File], timeout: float = 60) -> str:
    """Standard output, or a Failure."""
    with ExitStack() as stack:
        command, descriptors = ["talosctl"], []
        for argument in arguments:
            if isinstance(argument, File):
                descriptors.append(stack.enter_context(_nameless(argument.text)).fileno())
                command.append(f"{argument.prefix}/dev/fd/{descriptors[-1]}")
            else:
                command.append(argument)
        # The steps reach nodes directly, so talosctl must not go through a proxy that is meant for the internet.
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        try:
            result = process.run(command, timeout=timeout, env=environment, pass_fds=descriptors)
        except process.TimedOut as error:
            raise Silence(str(error)) from None
    if result.returncode:
        output = result.stderr.decode(errors="replace")
        if not _UNANSWERED.search(output):
            raise Failure(output)
        raise Untrusted(output) if "unknown authority" in output else Silence(output)
    return result.stdout.decode(errors="replace")


def client_version() -> str:
    tag = re.search(r"v(\d+\.\d+\.\d+)", talosctl(["version", "--client", "--short"]))
    return tag[1] if tag else "unknown"


def as_yaml(*documents: object) -> str:
    """JSON is YAML that quotes every string, so that Go cannot read `off` or `0o7` otherwise than Python did."""
    return "\n---\n".join(json.dumps(document, ensure_ascii=False, indent=1) for document in documents) + "\n"


def _nameless(text: str) -> IO[bytes]:
    file = os.fdopen(os.memfd_create("talos"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(text.encode())
    file.seek(0)
    return file
