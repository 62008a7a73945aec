"""What a Slurm cluster needs of its pools, and its section of the Plan."""

from collections.abc import Iterator, Mapping

from kubewright.model import slurm_conf, unused_rules
from kubewright.model.config.problems import pick
from kubewright.model.config.slurm import SlurmConfig
from kubewright.model.plan.slurm import Slurm, User
from kubewright.model.planner.draft import Draft, attempt

_SYSTEM_USERS = ("root", "slurm", "munge", "nobody", slurm_conf.GROUP)


def problems(draft: Draft) -> Iterator[str]:
    if any(attempt(lambda: [draft.distribution.takes("slurm")])):
        for check in (_unused, _nodes, _state, _settings, _partitions, _users, _devices):
            yield from attempt(check, draft)


def _given(draft: Draft) -> SlurmConfig:
    return draft.config.cluster.slurm or SlurmConfig()


def _pools(draft: Draft, role: str) -> list[str]:
    return [name for name, pool in draft.config.pools.items() if pool.role == role]


def _unused(draft: Draft) -> Iterator[str]:
    for key in unused_rules.dropped(draft) or ():
        yield f"{key}: has no effect {unused_rules.lacking(draft.distribution)}; remove it"


def _nodes(draft: Draft) -> Iterator[str]:
    if (count := draft.count("control-plane")) not in (1, 2):
        key = ", ".join(f"pools.{name}" for name in _pools(draft, "control-plane")) or "pools"
        yield f"{key}: Slurm cannot have {count} controllers; have 1 or 2 nodes with the role control-plane"
    if not draft.count("worker"):
        yield "pools: there is no worker, and slurmctld does not start without one; add a pool with the role worker"
    if "default" in _pools(draft, "worker"):
        yield "pools.default: slurm.conf keeps that name for the defaults of all partitions; rename the pool"
    for seat in (seat for seat in draft.all_seats if seat.name in ("default", "all")):
        yield f"{seat.key}: Slurm gives that name a meaning of its own; rename the node"


def _state(draft: Draft) -> Iterator[str]:
    key, share = "cluster.slurm.stateShare", _given(draft).state_share
    if draft.backend.containers and share:
        yield f"{key}: has no effect on {draft.backend.name}, whose nodes share a volume; remove it"
    elif not draft.backend.containers and not share and draft.count("control-plane") == 2:
        yield (
            f"{key}: is missing, and a backup controller needs the primary's state when that is down; "
            "name an NFS export outside the cluster, or have one controller"
        )


def _options(owner: str, given: Mapping[str, str], owned: Mapping[str, str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in given:
        if fix := owned.get(name.lower()):
            yield f"{owner}.{name}: is Kubewright's to set; {fix}"
        elif seen.setdefault(name.lower(), name) != name:
            yield f"{owner}.{name}: is the same to Slurm as {seen[name.lower()]}; keep one of the two"


def _settings(draft: Draft) -> Iterator[str]:
    yield from _options("cluster.slurm.settings", _given(draft).settings, slurm_conf.OWNED)


def _partitions(draft: Draft) -> Iterator[str]:
    given, pools = _given(draft).partitions, _pools(draft, "worker")
    for pool, options in given.items():
        if pool not in pools:
            yield f"cluster.slurm.partitions.{pool}: is not a pool of workers; {pick(pool, pools, 'add it')}"
        yield from _options(f"cluster.slurm.partitions.{pool}", options, slurm_conf.OWNED_OF_PARTITIONS)
    if len(defaults := [pool for pool, options in given.items() if slurm_conf.is_default(options)]) > 1:
        yield f"cluster.slurm.partitions: {' and '.join(defaults)} are each the Default; keep it for one"


def _users(draft: Draft) -> Iterator[str]:
    owners: dict[int, str] = {}
    for name, user in _given(draft).users.items():
        if name in _SYSTEM_USERS:
            yield f"cluster.slurm.users.{name}: is the system's own; choose another name"
        elif owners.setdefault(user.uid, name) != name:
            yield f"cluster.slurm.users.{name}.uid: {user.uid} is also {owners[user.uid]}'s; give each user their own"


def _devices(draft: Draft) -> Iterator[str]:
    known = [str(each.mapping or each.address) for group in draft.groups for each in group.settings.devices]
    for name in (name for name in _given(draft).other_devices if name not in known):
        yield f"cluster.slurm.otherDevices: {name} is under no node's `devices`; {pick(name, known, 'add it')}"


def build(draft: Draft) -> Slurm | None:
    if not draft.distribution.takes("slurm"):
        return None
    given = _given(draft)
    return Slurm(
        settings=dict(sorted(given.settings.items())),
        partitions={pool: dict(sorted(options.items())) for pool, options in sorted(given.partitions.items())},
        users={name: User(**dict(user)) for name, user in sorted(given.users.items())},
        shared=given.shared,
        state_share=given.state_share,
        other_devices=tuple(sorted(set(given.other_devices))),
    )
