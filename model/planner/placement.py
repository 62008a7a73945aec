"""Which host each node runs on. A running node moves only when the file no longer lets it stay.

Without earlier nodes, they are first placed as if no host were lost or in maintenance. So a file alone gives what its
stack most likely has, and a restore does not ask for the VM ids that a lost host still holds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubewright.model.config.pools import MAX_VM_ID
from kubewright.model.config.problems import pick
from kubewright.model.plan import Node, Plan
from kubewright.model.planner.cascade import Seat
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.planner.numbering import CSI_VM_ID
from kubewright.model.words import some

_FURTHER = 1_000_000  # beyond every derived VM id, and the old one can still be read in the new


class Place(NamedTuple):
    host: str | None = None
    home: str | None = None
    lost: bool = False  # its machine is left behind on a lost host


def lost(draft: Draft) -> Sequence[str]:
    return getattr(draft.config, draft.backend.name).lost_hosts if draft.backend.takes("hosts") else ()


def _resting(draft: Draft) -> Sequence[str]:
    return draft.config.proxmox.maintenance if draft.config.proxmox else ()


def _closed(draft: Draft) -> dict[str, str]:
    """The hosts that take no node, each with the key that says so."""
    resting = dict.fromkeys(_resting(draft), "proxmox.maintenance")
    return resting | dict.fromkeys(lost(draft), f"{draft.backend.name}.lostHosts")


def _hosts(draft: Draft, pool: str) -> list[str]:
    return list(dict.fromkeys(draft.config.pools[pool].hosts)) or draft.hosts


def problems(draft: Draft) -> Iterator[str]:
    if found := list(attempt(_lists, draft)):
        yield from found
        return
    for name in attempt(lambda: draft.config.pools):
        yield from attempt(_room, draft, name)


def _lists(draft: Draft) -> Iterator[str]:
    closed, key = _closed(draft), f"{draft.backend.name}.hosts"
    for host in closed if draft.hosts else ():
        if host not in draft.hosts:
            fix = pick(host, draft.hosts, "correct the name")
            yield f"{closed[host]}: {host} is not in {key}, where it must stay while it is listed here; {fix}"
    for host in sorted(set(lost(draft)) & set(_resting(draft))):
        yield f"proxmox.maintenance: {host} is in lostHosts too, and nothing can migrate from it; remove it here"
    if draft.hosts and closed.keys() >= set(draft.hosts):
        yield f"{closed[draft.hosts[0]]}: leaves no host for the nodes; add one to {key}"


def _room(draft: Draft, name: str) -> Iterator[str]:
    closed, hold, hosts = _closed(draft), draft.config.rollout.hold, _hosts(draft, name)
    homeless = []
    for seat in draft.seats(name) if closed else ():
        pin = seat.own.host
        if seat.name in hold and not set([pin] if pin else hosts) <= set(lost(draft)):
            continue
        if pin and pin in closed:
            stay = "" if pin in lost(draft) else f", or leave {seat.name} there with rollout.hold"
            yield f"{seat.key}.host: pins it to {pin}, which is in {closed[pin]}; remove or change the pin{stay}"
        elif not pin and hosts and closed.keys() >= set(hosts):
            homeless.append(seat.name)
    if homeless:
        stay = "" if set(hosts) <= set(lost(draft)) else ", or leave them there with rollout.hold"
        yield (
            f"pools.{name}.hosts: {some(hosts)} is in {closed[hosts[0]]}, so {some(homeless)} have nowhere to go; "
            f"list another host that has the pool's storage and devices{stay}"
        )


class _Spread:
    """Control planes go where there are fewest of them, and then any node where its pool has fewest."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.hosts: dict[str, str] = {}
        self._planes: Counter[str] = Counter()
        self._pools: dict[str, Counter[str]] = defaultdict(Counter)

    def _is_plane(self, seat: Seat) -> bool:
        return self._draft.config.pools[seat.pool].role == "control-plane"

    def put(self, seat: Seat, host: str) -> None:
        self.hosts[seat.name] = host
        self._pools[seat.pool][host] += 1
        self._planes[host] += self._is_plane(seat)

    def fill(self, seats: Sequence[Seat], without: Sequence[str]) -> None:
        waiting = [seat for seat in seats if seat.name not in self.hosts]
        pools = {seat.pool: _hosts(self._draft, seat.pool) for seat in waiting}
        # A held node that is new may have no other.
        pools = {pool: [each for each in hosts if each not in without] or hosts for pool, hosts in pools.items()}
        for seat in sorted(waiting, key=lambda seat: len(pools[seat.pool])):
            hosts, load = pools[seat.pool], self._pools[seat.pool]
            planes = self._planes if self._is_plane(seat) else Counter()
            turn = (seat.number - 1 if seat.number else 0) % len(hosts)
            self.put(seat, min(hosts[turn:] + hosts[:turn], key=lambda host: (planes[host], load[host])))


def place(draft: Draft) -> dict[str, Place]:
    seats, before, gone, closed = draft.all_seats, draft.before, lost(draft), _closed(draft)
    if not draft.hosts:
        return {seat.name: Place() for seat in seats}
    held = {name: before[name] for name in draft.config.rollout.hold if name in before}
    homes, now = _Spread(draft), _Spread(draft)
    for seat in seats:
        was = before.get(seat.name)
        known = (None if was.home in gone else was.home, was.host) if was else ()
        stays = (host for host in known if host and (seat.name in held or host in _hosts(draft, seat.pool)))
        if home := (seat.name not in held and seat.own.host) or next(stays, None):
            homes.put(seat, home)
    homes.fill(seats, without=gone if before else ())
    for seat in seats:
        was, home = before.get(seat.name), homes.hosts[seat.name]
        if was and seat.name in held:
            now.put(seat, was.host or home)
        elif home not in closed or seat.own.host:
            now.put(seat, home)
        elif was and was.host and was.host not in closed and was.host in _hosts(draft, seat.pool):
            now.put(seat, was.host)
    now.fill(seats, without=list(closed))
    return {
        name: Place(
            host,
            home if (home := homes.hosts[name]) != host and home not in gone else None,
            (before[name].host if name in before else home) in gone,
        )
        for name, host in now.hosts.items()
    }


def vm_ids(draft: Draft, given: dict[str, int], places: dict[str, Place]) -> dict[str, int]:
    """Proxmox keeps the id of a VM on a lost host taken. Its successor's id stays while the file gives the old one."""
    found, before = dict(given), draft.before
    for name, number in given.items():
        if (was := before.get(name)) and was.vm_id and was.given_vm_id == number:
            found[name] = was.vm_id
    taken = {CSI_VM_ID, *given.values(), *(node.vm_id for node in before.values())}
    for name in given:
        if places[name].lost and (name not in before or before[name].vm_id == found[name]):
            while found[name] in taken:
                found[name] = 100 + (found[name] - 100 + _FURTHER) % (MAX_VM_ID - 99)
            taken.add(found[name])
    return found


def clashes(draft: Draft, plan: Plan) -> Iterator[str]:
    """What depends on where the nodes run now."""
    closed, seats = _closed(draft), {seat.name: seat for seat in draft.all_seats}
    if held := [node.name for node in plan.nodes if node.host in lost(draft)]:
        yield f"rollout.hold: {some(held)} cannot stay on a host in {draft.backend.name}.lostHosts; release them"
    for node in plan.nodes:
        was, chosen = draft.before.get(node.name), seats[node.name].own.host or draft.config.pools[node.pool].hosts
        if was and was.host and was.host in closed and was.host != node.host and node.devices and not chosen:
            devices = some([str(each.mapping or each.address) for each in node.devices])
            stay = "" if was.host in lost(draft) else ", or leave it there with rollout.hold"
            yield (
                f"{closed[was.host]}: {node.name} would leave {was.host}, and no other host is known to have its "
                f"device {devices}; list those that do under pools.{node.pool}.hosts{stay}"
            )


def choices(draft: Draft, nodes: Sequence[Node]) -> dict[str, tuple[str, ...]]:
    """The hosts that each node may have. To pin a node where it is does nothing, so that is not recorded."""
    earlier = (draft.previous and draft.previous.host_choices) or {}
    hosts, found = {node.name: node.host for node in nodes}, {}
    for seat in draft.all_seats if draft.hosts else ():
        pin, was = seat.own.host, draft.before.get(seat.name)
        unmoved = was and was.host == hosts[seat.name] and (pin or seat.name in draft.config.rollout.hold)
        now = (pin,) if pin else tuple(sorted(_hosts(draft, seat.pool)))
        found[seat.name] = earlier.get(seat.name, now) if unmoved else now
    return found


def as_stored(plan: Plan, previous: Plan | None) -> Plan:
    """An earlier release did not record the choices of hosts, and that alone starts no run."""
    unrecorded = plan.model_copy(update={"host_choices": None})
    return unrecorded if unrecorded == previous else plan
