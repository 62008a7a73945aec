"""Progress lines. They go to standard error, because `activate` evaluates standard output."""

import sys


def say(text: str) -> None:
    # One write, so that lines from several threads do not interleave.
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()
