"""For the processes that each `pulumi up` starts: the program, every step, and the plugins' escorts."""

import atexit
import gc


def collect_rarely() -> None:
    """They make many objects that stay, and little garbage. Python's default spends a fifth of their time looking."""
    gc.set_threshold(100_000, 50, 50)
    atexit.register(gc.freeze)  # or it looks at them all once more on the way out
