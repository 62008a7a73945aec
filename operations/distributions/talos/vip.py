"""Handing over the VIP, which the control planes share through an election in etcd."""

import time
from collections.abc import Sequence

from kubewright.model.versions import minor, order
from kubewright.operations.distributions.talos.api import Api

LEASE = 60  # seconds
_FIXED = {(1, 12): "1.12.11", (1, 13): "1.13.8"}


def holds(api: Api, vip: str) -> bool:
    return any(each["address"].partition("/")[0] == vip for each in api.get("addresses").values())


def leaves_dead_keys(version: str) -> bool:
    """Whether a candidate that withdraws, reboots or is reset keeps its place in the queue until its lease ends.

    If the holder leaves meanwhile, that place wins, and nobody has the address.
    """
    return minor(version) in _FIXED and order(version) < order(_FIXED[minor(version)])


def dead_keys_gone(others: Sequence[Api], last_reset: float | None) -> float:
    """When, on the monotonic clock, the lease of any candidate that has rebooted or was reset will have ended."""
    uptimes = [api.uptime() for api in others]
    ends = [time.monotonic() - uptime for uptime in uptimes] + ([] if last_reset is None else [last_reset])
    return max(ends) + LEASE
