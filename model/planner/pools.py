"""Checks of each pool, and of its nodes' merged settings, against the rest of the config."""

from collections import Counter
from collections.abc import Iterator

from kubewright.model.config.pools import PoolConfig
from kubewright.model.config.problems import pick, show
from kubewright.model.config.settings import Profile, Settings
from kubewright.model.labels import REGION, ZONE
from kubewright.model.planner import numbering, placement
from kubewright.model.planner.cascade import Group, read
from kubewright.model.planner.cluster import MAX_NAME
from kubewright.model.planner.draft import Draft, attempt

MAX_DISKS, MAX_DEVICES, MAX_NICS = 14, 16, 15  # the slots that a Proxmox VM has left


def problems(draft: Draft) -> Iterator[str]:
    for key, section in draft.levels.items():
        yield from attempt(_profile, draft, key, section)
    for name, pool in attempt(lambda: draft.config.pools.items()):
        yield from attempt(_names, draft, name, pool)
        yield from attempt(_hosts, draft, name, pool)
    for group in draft.groups:
        for check in (_sizes, _minimums, _image, _labels, _disks, _mounts, _devices, _nics):
            yield from attempt(check, draft, group)
    for whole in (_unique, _hold):
        yield from attempt(whole, draft)
    yield from numbering.problems(draft)
    yield from placement.problems(draft)


def _profile(draft: Draft, key: str, section: Profile) -> Iterator[str]:
    if isinstance(section, Settings) and section.profile and section.profile not in draft.config.profiles:
        fix = pick(section.profile, list(draft.config.profiles), "add it under kubewright:profiles")
        yield f"{key}.profile: {show(section.profile)} is not among the profiles; {fix}"


def _sizes(draft: Draft, group: Group) -> Iterator[str]:
    def missing(key: str, example: str) -> Iterator[str]:
        if getattr(group.settings, key):
            return
        # A counted node is to blame only for a profile of its own.
        pool = draft.config.pools[group.pool]
        own = [name for name, each in pool.nodes.items() if each.profile or pool.count is None]
        if group.key.rpartition(".nodes.")[2] in own:
            yield f"{group.key}.{key}: is missing; set it here or in the node's profile, such as {example}"
        else:
            yield f"pools.{group.pool}.{key}: is missing; set it here or in the pool's profile, such as {example}"

    for key, example in (("cpu", "2"), ("memory", "4Gi"), ("disk", "40Gi")):
        yield from attempt(missing, key, example)


def _minimums(draft: Draft, group: Group) -> Iterator[str]:
    def too_small(key: str, least: int, unit: str) -> Iterator[str]:
        if (size := getattr(group.settings, key)) and size < least:
            yield (
                f"{group.owner(key)}.{key}: {size}{unit} fails {draft.distribution.title}'s check of a control plane; "
                f"give at least {least}{unit}"
            )

    if draft.config.pools[group.pool].role == "control-plane":
        for key, (least, unit) in draft.distribution.minimums.items():
            yield from attempt(too_small, key, least, unit)


def _image(draft: Draft, group: Group) -> Iterator[str]:
    if not group.settings.image and draft.backend.takes("image") and not draft.distribution.own_os:
        yield "cluster.image: is missing; give the url and sha256, or the path, of a cloud image for the VMs"


def _names(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if pool.count is None or not pool.first_address:
        return
    first, last = draft.node_name(name, 1), draft.node_name(name, pool.count)
    if len(last) > 63 and len(draft.name) <= MAX_NAME:
        yield f"pools.{name}: {show(last)} is longer than a host name's 63 characters; shorten the pool's name"
    for node, own in pool.nodes.items():
        if not 0 < (number := draft.number(name, node) or 0) <= pool.count:
            has = f"which has {show(first)} to {show(last)}" if pool.count else "which is empty"
            fix = "correct or remove the entry"
            if own.address and not number:
                fix = "to name the nodes yourself, remove count and firstAddress, and list them all"
            yield f"pools.{name}.nodes: {show(node)} is not a node of this pool, {has}; {fix}"


def _hosts(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    named = [(f"pools.{name}.hosts", host) for host in pool.hosts]
    named += [(f"pools.{name}.nodes.{node}.host", each.host) for node, each in pool.nodes.items() if each.host]
    for key, host in named:
        if draft.hosts and host not in draft.hosts:
            known = f"{draft.backend.name}.hosts ({', '.join(draft.hosts)})"
            yield f"{key}: {host} is not in {known}; add it there, or pick one"


def _labels(draft: Draft, group: Group) -> Iterator[str]:
    for (key, effect), times in Counter((taint.key, taint.effect) for taint in group.settings.taints).items():
        if times > 1:
            yield f"{group.owner('taints')}.taints: {key}:{effect} is listed {times} times; keep one"
    for label in group.settings.labels:
        key = f"{group.owner('labels', label)}.labels"
        if label == "kubernetes.io/hostname":
            yield f"{key}: {label} is each node's own name; remove it"
        elif label in (REGION, ZONE) and draft.backend.topology:
            yield f"{key}: {label} is set from {draft.backend.name}.region and the node's host; remove it"


def _disks(draft: Draft, group: Group) -> Iterator[str]:
    disks = group.settings.disks
    if len(disks) > MAX_DISKS:
        yield f"{group.owner('disks')}.disks: {len(disks)} disks do not fit a VM; use at most {MAX_DISKS}"
    if "cidata" in disks:
        yield f"{group.owner('disks', 'cidata')}.disks: cidata is the name of the cloud-init drive; pick another"
    for name, disk in disks.items():
        if read(disk, "size") is None:
            key = f"{group.owner('disks', name)}.disks.{name}.size"
            yield f"{key}: is missing; add it (the disk's size, such as 100Gi)"


def _mounts(draft: Draft, group: Group) -> Iterator[str]:
    mounts = {name: disk.mount for name, disk in group.settings.disks.items() if disk.mount}
    for mount, times in Counter(mounts.values()).items():
        if times > 1:
            owner = group.nearest(group.owner("disks", name, "mount") for name in mounts if mounts[name] == mount)
            yield f"{owner}.disks: {mount} is the mount of {times} disks; give each its own"
    for name, mount in mounts.items():
        if not mount.startswith(writable := draft.distribution.writable):
            yield (
                f"{group.owner('disks', name, 'mount')}.disks.{name}.mount: {mount} is read-only on "
                f"{draft.distribution.title}; use a path under {writable.rstrip('/')}"
            )


def _devices(draft: Draft, group: Group) -> Iterator[str]:
    devices, key = group.settings.devices, f"{group.owner('devices')}.devices"
    if len(devices) > MAX_DEVICES:
        yield f"{key}: {len(devices)} devices do not fit a VM; use at most {MAX_DEVICES}"
    for index, device in enumerate(devices if draft.backend.takes("devices") else ()):
        if [name for name in type(device).model_fields if getattr(device, name)] != [draft.backend.device_key]:
            yield f"{key}[{index}]: {draft.backend.device_advice}"


def _nics(draft: Draft, group: Group) -> Iterator[str]:
    nics, key = group.settings.nics, f"{group.owner('nics')}.nics"
    if len(nics) > MAX_NICS:
        yield f"{key}: {len(nics)} more cards do not fit a VM; use at most {MAX_NICS}"
    for index, nic in enumerate(nics):
        if first := nic.first_address:
            if not group.has_own_cards and not all(seat.number for seat in group.seats):
                yield (
                    f"{key}[{index}].firstAddress: is for counted nodes; "
                    "give each node `nics` of its own, with its address as firstAddress"
                )
                continue
            count = 1 if group.has_own_cards else draft.config.pools[group.pool].count
            count = max(numbering.card_steps(group), default=0) + 1 if count is None else count
            start, end = int(first.network.network_address), int(first.network.broadcast_address)
            if not start < int(first.ip) <= end - count:
                yield (
                    f"{key}[{index}].firstAddress: {first} leaves no room for {count} nodes "
                    f"in {first.network}; start further from its ends"
                )


def _unique(draft: Draft) -> Iterator[str]:
    pools: dict[str, str] = {}
    for seat in draft.all_seats:
        if (other := pools.setdefault(seat.name, seat.pool)) != seat.pool:
            named, counted = sorted([seat.pool, other], key=lambda pool: draft.config.pools[pool].count is not None)
            yield f"pools.{named}.nodes: {seat.name} is a node of pools.{counted} too; give each node its own name"


def _hold(draft: Draft) -> Iterator[str]:
    rollout = draft.config.rollout
    # The consent may name a node that has left the file, so only what cannot be meant as one is refused.
    doubtful = {"all", "true", "yes", "on"}.intersection(rollout.allow_data_loss)
    if not (rollout.hold or doubtful):
        return
    nodes = [seat.name for seat in draft.all_seats]
    for key, names in (("hold", set(rollout.hold)), ("allowDataLoss", doubtful)):
        for node in sorted(names - set(nodes))[:20]:
            fix = f"remove it, or name one like {show(nodes[0])}" if nodes else "remove it"
            yield f"rollout.{key}: {show(node)} is not a node of this stack; {fix}"
