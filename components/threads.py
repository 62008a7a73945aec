"""Blocking work inside a hook."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_POOL = ThreadPoolExecutor(32)
_report = sys.unraisablehook


def _unless_interrupted(failure: "sys.UnraisableHookArgs") -> None:
    """After a refusal the engine interrupts the program, which may already be on its way out, joining its threads."""
    if failure.exc_type is not KeyboardInterrupt:
        _report(failure)


sys.unraisablehook = _unless_interrupted


async def in_thread(work: Callable[[*Ts], T], *args: *Ts) -> T:
    """Never `asyncio.to_thread`: Pulumi sizes the default pool by `--parallel`, and a registration holds one of its
    threads until the resource exists. With that many registrations waiting for their hooks, no hook would ever run.
    """
    return await asyncio.get_running_loop().run_in_executor(_POOL, work, *args)
