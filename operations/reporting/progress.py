"""Progress lines, and waiting that reports on itself."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Node
from kubewright.model.words import some

T = TypeVar("T")
R = TypeVar("R")

_SECRETS = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----.*?(-----END [A-Z0-9 ]*PRIVATE KEY-----|$)"
    r"|\b[a-z0-9]{6}\.(?=[a-z]*[0-9])[a-z0-9]{16}\b"  # a bootstrap token
    r"|(?<=PVEAPIToken=)\S+"
    r"|LS0tLS1CRUdJTi[A-Za-z0-9+/=]*",  # PEM in base64, as kubeconfigs hold it
    re.DOTALL,
)
_LONGEST_LINE = 600  # pulumi-command hangs on a line of 64 kB
_REMINDER = 15.0
_lock = threading.Lock()
_hidden: set[str] = set()


@dataclass
class _Now:
    left: int = 0  # nodes that have yet to finish their turn
    said: str = ""


_now = _Now()


class NotYet(KubewrightError):
    """Raised by a condition of `wait`, to say what it still lacks."""


def hide(secret: str) -> None:
    """Keep a secret that has no telling shape out of all that is printed from now on."""
    if secret:
        _hidden.add(secret)


def redact(text: str) -> str:
    for secret in tuple(_hidden):
        text = text.replace(secret, "[secret]")
    lines = _SECRETS.sub("[secret]", text).splitlines()
    return "\n".join(line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..." for line in lines)


def say(subject: str, text: str) -> None:
    """Pulumi stores this output in clear text, hence the redaction."""
    with _lock:
        _now.said = redact(f"{subject}: {text}")
        print(latest(), file=sys.stderr, flush=True)


def latest() -> str:
    return f"[{_now.left} left] {_now.said}" if _now.left and _now.said else _now.said


@contextmanager
def nodes_left(batches: Sequence[Sequence[str]], stage: str = "checking") -> Iterator[None]:
    """Begin each line with how many nodes these hold. Within another count, that one stays."""
    before = _now.left
    _now.left = before or sum(map(len, batches))
    if batches:
        _now.said = f"{some(batches[0])}: {stage}"  # a wait says nothing at first
    try:
        yield
    finally:
        _now.left = before


def counted(batches: Sequence[list[Node]]) -> Iterator[list[Node]]:
    for place, batch in enumerate(batches):
        with nodes_left([[node.name for node in each] for each in batches[place:]]):
            yield batch


def wait(subject: str, what: str, condition: Callable[[], T], timeout: float, interval: float = 0.5) -> T:
    """Call `condition` until it stops raising NotYet. `what` completes "waiting for ...".

    With tenacity, the hooks for the reminder and the last message would be as long as this loop.
    """
    start = reminded = time.monotonic()
    while True:
        try:
            return condition()
        except NotYet as lacking:
            now = time.monotonic()
            if now - start >= timeout:
                raise NodeError(subject, f"waiting for {what}", f"after {now - start:.0f} s, {lacking}") from None
            if now - reminded >= _REMINDER:
                say(subject, f"waiting for {what} ({now - start:.0f} s): {lacking}")
                reminded = now
        time.sleep(interval)


def together(work: Callable[[T], R], items: Iterable[T], limit: int = 32) -> list[R]:
    """Run `work` on every item at once, let all of them finish, and report every failure."""
    with ThreadPoolExecutor(limit) as pool:
        futures = [pool.submit(work, item) for item in items]
    failures = [failure for future in futures if (failure := future.exception())]
    if len(failures) > 1 and all(isinstance(failure, KubewrightError) for failure in failures):
        raise KubewrightError("\n".join(dict.fromkeys(map(str, failures))))
    return [future.result() for future in futures]
