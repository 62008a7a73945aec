"""Blocking work inside a hook."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_POOL = ThreadPoolExecutor(32)
_report_uncaught, _report_unraisable = sys.excepthook, sys.unraisablehook


def _uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if kind is not KeyboardInterrupt:
        _report_uncaught(kind, error, trace)


def _unraisable(failure: "sys.UnraisableHookArgs") -> None:
    if failure.exc_type is not KeyboardInterrupt:
        _report_unraisable(failure)


# After a refusal the engine interrupts the program, which may be anywhere on its way out: in Pulumi's launcher, or past
# it, joining its threads. A traceback would bury the refusal.
sys.excepthook, sys.unraisablehook = _uncaught, _unraisable


async def in_thread(work: Callable[[*Ts], T], *args: *Ts) -> T:
    """Never `asyncio.to_thread`: Pulumi sizes the default pool by `--parallel`, and a registration holds one of its
    threads until the resource exists. With that many registrations waiting for their hooks, no hook would ever run.
    """
    return await asyncio.get_running_loop().run_in_executor(_POOL, work, *args)
