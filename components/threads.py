"""Blocking work inside a hook."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_POOL = ThreadPoolExecutor(32)


async def in_thread(work: Callable[[*Ts], T], *args: *Ts) -> T:
    """Never `asyncio.to_thread`: Pulumi sizes the default pool by `--parallel`, and a registration holds one of its
    threads until the resource exists. With that many registrations waiting for their hooks, no hook would ever run.
    """
    return await asyncio.get_running_loop().run_in_executor(_POOL, work, *args)
