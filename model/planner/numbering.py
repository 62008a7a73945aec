"""Each node's addresses and VM id: its own, counted from its pool's first, or derived from its IPv4 address."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address
from typing import TypeVar

from kubewright.model.config.addresses import AnyAddress, Span
from kubewright.model.config.pools import MAX_VM_ID, PoolConfig
from kubewright.model.config.section import BAD, Unreadable
from kubewright.model.planner.cascade import Group, Seat, read
from kubewright.model.planner.draft import Draft, attempt

Address = TypeVar("Address", IPv4Address, IPv6Address)
CSI_VM_ID = 9999  # owns the CSI's volumes, so destroying a VM of this id would delete them all
# A pool's key, and the key of a node that stands in for it.
_PAIRS = {"first_address": "address", "first_address6": "address6", "first_vm_id": "vm_id"}
_SPELLED = {"first_address": "firstAddress", "first_address6": "firstAddress6", "first_vm_id": "firstVmId"}
_SPELLED |= {"address": "address", "address6": "address6", "vm_id": "vmId"}


def step(seat: Seat) -> int:
    if seat.number is None:
        raise Unreadable("number")
    return seat.number - 1


def _after(first: Address, steps: int) -> Address:
    """Stops at the last address there is, which the network's checks then report."""
    return first + min(steps, 2**first.max_prefixlen - 1 - int(first))


def address(draft: Draft, seat: Seat) -> IPv4Address:
    if seat.own.address:
        return seat.own.address
    if not (first := draft.config.pools[seat.pool].first_address):
        raise Unreadable("address")
    return _after(first, step(seat))


def _offset(draft: Draft, seat: Seat) -> int:
    subnet, own = draft.config.network.subnet, address(draft, seat)
    if own not in subnet:
        raise Unreadable("address")
    return int(own) - int(subnet.network_address)


def address6(draft: Draft, seat: Seat) -> IPv6Address | None:
    if seat.own.address6:
        return seat.own.address6
    if first := draft.config.pools[seat.pool].first_address6:
        return _after(first, step(seat))
    subnet6 = draft.config.network.subnet6
    return _after(subnet6.network_address, _offset(draft, seat)) if subnet6 else None


def vm_id(draft: Draft, seat: Seat) -> int | None:
    """By default three digits for the cluster, then the address: ids are apart wherever addresses are."""
    if not draft.backend.takes("firstVmId"):
        return None
    if seat.own.vm_id:
        return seat.own.vm_id
    if first := draft.config.pools[seat.pool].first_vm_id:
        return first + step(seat)
    thousands = 100 + int.from_bytes(hashlib.sha256(draft.name.encode()).digest()[:4]) % 900
    return thousands * 1000 + _offset(draft, seat)


def own_keys(draft: Draft, seat: Seat) -> list[str]:
    """Those of `address`, `address6` and `vmId` that are edited at the node, and not at its pool."""
    pool = draft.config.pools[seat.pool]
    return [
        _SPELLED[own]
        for first, own in _PAIRS.items()
        if getattr(seat.own, own) or (seat.own.address and not getattr(pool, first))
    ]


def _key(draft: Draft, seat: Seat, first: str) -> str:
    own = _SPELLED[_PAIRS[first]]
    return f"{seat.key}.{own}" if own in own_keys(draft, seat) else f"pools.{seat.pool}.{_SPELLED[first]}"


def problems(draft: Draft) -> Iterator[str]:
    for name, pool in attempt(lambda: draft.config.pools.items()):
        yield from attempt(_counted_or_named, draft, name, pool)
        for first in ("first_address6", "first_vm_id"):
            yield from attempt(_counts_from, draft, name, first)
    yield from attempt(_vm_ids, draft)


def _counted_or_named(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if pool.count is not None:
        if not pool.first_address:
            named = ", or remove count to have just the nodes listed" if read(pool, "nodes") else ""
            yield f"pools.{name}.firstAddress: is missing; add it (the first node's address){named}"
    elif pool.first_address or not pool.nodes:
        instead = "remove firstAddress and " if pool.first_address else ""
        yield f"pools.{name}.count: is missing; add it (how many nodes), or {instead}list each node under `nodes`"
    else:
        for seat in draft.seats(name):
            if read(seat.own, "address") is None:
                yield f"{seat.key}.address: is missing; a pool with no count needs each node's, such as 192.0.2.31"


def _counts_from(draft: Draft, name: str, first: str) -> Iterator[str]:
    pool, key, own = draft.config.pools[name], _SPELLED[first], _SPELLED[_PAIRS[first]]
    if pool.count is None and getattr(pool, first) and draft.backend.takes(key):
        lacking = [seat for seat in draft.seats(name) if not getattr(seat.own, _PAIRS[first])]
        if not lacking or any(seat.number is None for seat in lacking):
            yield f"pools.{name}.{key}: is for counted nodes; remove it, and give each node its `{own}` or the default"


def _vm_ids(draft: Draft) -> Iterator[str]:
    def ids(name: str) -> Iterable[tuple[str, list[int]]]:
        found = defaultdict(list)
        for seat in draft.seats(name):
            found[_key(draft, seat, "first_vm_id")].append(vm_id(draft, seat) or 0)
            if seat.own.vm_id or draft.config.pools[name].first_vm_id:
                given.add(_key(draft, seat, "first_vm_id"))
        return found.items()

    owners: dict[int, str] = {}
    given: set[str] = set()
    for name in draft.config.pools if draft.backend.takes("firstVmId") else ():
        for key, own in attempt(ids, name):
            other = next((each for each in own if each in owners), None)
            span = f"{own[0]}-{own[-1]}" if len(own) > 1 else own[0]
            if CSI_VM_ID in own:
                yield f"{key}: {own[0]} gives a node the id {CSI_VM_ID}, which owns the CSI's volumes; pick another"
            elif own[-1] > MAX_VM_ID:
                yield f"{key}: {own[0]} runs past Proxmox's highest id, {MAX_VM_ID}; start lower"
            # Two derived ids meet only where the addresses do, and that is reported.
            elif other and given & {key, owners[other]}:
                whose = owners[other].rpartition(".")[0]
                yield f"{key}: {span} overlaps the VM ids of {whose} at {other}; move one of the two"
            owners |= dict.fromkeys(own, key)


def _stretches(addresses: Iterable[AnyAddress], remark: str = "") -> Iterator[Span]:
    """An absent node's address is free for others."""
    taken = {int(each): each for each in addresses}
    starts = sorted(number for number in taken if number - 1 not in taken)
    ends = sorted(number for number in taken if number + 1 not in taken)
    for start, end in zip(starts, ends, strict=True):
        first, last = taken[start], taken[end]
        yield Span(first, last, (f"{first}-{last}" if start < end else str(first)) + remark)


def claims(draft: Draft, name: str) -> Iterator[tuple[str, Span]]:
    """The addresses that a pool's nodes take, by the key that gives them."""
    pool, seats = draft.config.pools[name], list(attempt(draft.seats, name))
    if read(pool, "count") is BAD and pool.first_address:
        # With a bad count, the first address can still be checked.
        yield f"pools.{name}.firstAddress", next(_stretches([pool.first_address]))
    found: dict[tuple[str, str], list[AnyAddress]] = defaultdict(list)

    def of(seat: Seat) -> Iterator[tuple[tuple[str, str], AnyAddress]]:
        own = address(draft, seat)
        yield (f"{seat.key}.address" if seat.own.address else f"pools.{name}.firstAddress", ""), own
        if own6 := address6(draft, seat):
            default = "" if seat.own.address6 or pool.first_address6 else " (the default)"
            yield (_key(draft, seat, "first_address6"), default), own6

    for seat in seats:
        for place, each in attempt(of, seat):
            found[place].append(each)
    for (key, remark), addresses in found.items():
        yield from ((key, span) for span in _stretches(addresses, remark))


def card_steps(group: Group) -> list[int]:
    """For each of its nodes, how far it is from a card's `firstAddress`."""
    return [0] if group.has_own_cards else [step(seat) for seat in group.seats]


def card_claims(group: Group) -> Iterator[tuple[str, Span]]:
    for index, nic in enumerate(group.settings.nics):
        if first := nic.first_address:
            for span in _stretches(_after(first.ip, steps) for steps in card_steps(group)):
                yield f"{group.owner('nics')}.nics[{index}].firstAddress", span
