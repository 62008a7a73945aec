"""A step's latest progress, on the terminal's last line.

Pulumi shows it in the last column of its table, which long resource types leave as few as nine characters of 120.
It never uses the last line for a row, and writes over it when the table grows.
"""

import os
import subprocess
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from textwrap import shorten

_REPAINT = 0.2  # seconds


def _engine_group() -> int:
    """A step's parent is the command plugin, and that one's is Pulumi."""
    asked = subprocess.run(["ps", "-o", "ppid=", "-p", str(os.getppid())], capture_output=True, check=True)
    return os.getpgid(int(asked.stdout))


def _has_table(terminal: int, engine: int) -> bool:
    """Pulumi makes the terminal raw only to draw: not for a pipe, `--diff` or `--non-interactive`."""
    modes = termios.tcgetattr(terminal)[3]
    return os.tcgetpgrp(terminal) == engine and not modes & (termios.ISIG | termios.TOSTOP)


def _paint(terminal: int, engine: int, text: str) -> None:
    with suppress(OSError, termios.error):  # the terminal has gone
        columns, lines = os.get_terminal_size(terminal)
        if columns > 10 and _has_table(terminal, engine):
            text = shorten("".join(c if c.isprintable() else " " for c in text), columns - 1, placeholder=" ...")
            # One write that puts the cursor back, so it may come in the middle of Pulumi's drawing.
            os.write(terminal, f"\x1b7\x1b[{lines};1H\x1b[0;1m{text}\x1b[K\x1b8".encode())


@contextmanager
def showing(latest: Callable[[], str]) -> Iterator[None]:
    """Does nothing unless the Pulumi that runs this step is drawing its table."""
    done = threading.Event()

    def repaint() -> None:
        while not done.is_set():
            _paint(terminal, engine, latest())
            done.wait(_REPAINT)
        _paint(terminal, engine, "")

    with ExitStack() as stack:
        with suppress(OSError, subprocess.CalledProcessError):  # no terminal
            terminal = os.open("/dev/tty", os.O_WRONLY)
            stack.callback(os.close, terminal)
            engine = _engine_group()
            (painter := threading.Thread(target=repaint, daemon=True)).start()
            stack.callback(painter.join)
            stack.callback(done.set)
        yield
