"""One live cluster at a time on this machine, first come, first served."""

import fcntl
import os
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Not in the cache, which two runs on one machine need not share.
QUEUE = Path("/var/tmp/kubewright-live")
# Names the queue that this process, or one that started it, is at the head of.
HELD = "KUBEWRIGHT_LIVE"


@contextmanager
def live(queue=QUEUE):
    """Each waiter locks a ticket of its own and waits for all earlier ones, so one that dies blocks nobody."""
    outer = os.environ.get(HELD)
    if outer == str(queue):
        yield
        return
    queue.mkdir(exist_ok=True)
    with ExitStack() as stack:
        with (queue / "door").open("w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            earlier = sorted(queue.glob("*.ticket"))
            path = queue / f"{time.time_ns()}.ticket"
            ticket = stack.enter_context(path.open("x"))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(ticket, fcntl.LOCK_EX)
            who = os.environ.get("PYTEST_CURRENT_TEST") or " ".join(sys.argv)
            print(f"{who} (queued at {time.strftime('%H:%M:%S')})", end="", file=ticket, flush=True)
        for position, other in enumerate(earlier):
            _wait_for_ticket(other, len(earlier) - position)
        os.environ[HELD] = str(queue)
        try:
            yield
        finally:
            del os.environ[HELD]
            if outer:
                os.environ[HELD] = outer


def _wait_for_ticket(path, ahead):
    try:
        ticket = path.open()
    except FileNotFoundError:
        return
    with ticket:
        try:
            fcntl.flock(ticket, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for the live lock, {ahead} ahead. Held by {ticket.read()}", file=sys.stderr, flush=True)
            fcntl.flock(ticket, fcntl.LOCK_SH)
    path.unlink(missing_ok=True)
