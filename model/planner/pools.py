"""Checks of each pool against the rest of the config."""

import re
from collections import Counter
from collections.abc import Iterator

from kubewright.model.config.machines import MAX_VM_ID, PoolConfig
from kubewright.model.config.problems import pick, show
from kubewright.model.planner.cluster import MAX_NAME
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.planner.nodes import REGION, ZONE, first_vm_id

CSI_VM_ID = 9999  # owns the CSI's volumes, so destroying a VM of this id would delete them all
MAX_DISKS, MAX_DEVICES, MAX_NICS = 14, 16, 15  # the slots that a Proxmox VM has left


def problems(draft: Draft) -> Iterator[str]:
    checks = (_profile, _sizes, _kubeadm_minimum, _names, _hosts, _backend, _talos, _labels, _disks, _devices, _nics)
    for name, pool in attempt(lambda: draft.config.pools.items()):
        for check in checks:
            yield from attempt(check, draft, name, pool)
    for whole in (_vm_ids, _hold):
        yield from attempt(whole, draft)


def _profile(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if pool.profile and pool.profile not in draft.config.profiles:
        fix = pick(pool.profile, list(draft.config.profiles), "add it under kubewright:profiles")
        yield f"pools.{name}.profile: {show(pool.profile)} is not among the profiles; {fix}"


def _sizes(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    def missing(key: str, example: str) -> Iterator[str]:
        if not getattr(pool, key) and not getattr(draft.profile(pool), key):
            yield f"pools.{name}.{key}: is missing; set it here or in the pool's profile, such as {example}"

    for key, example in (("cpu", "2"), ("memory", "4Gi"), ("disk", "40Gi")):
        yield from attempt(missing, key, example)


def _kubeadm_minimum(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    def too_small(key: str, least: int, unit: str) -> Iterator[str]:
        size = getattr(pool, key) or getattr(draft.profile(pool), key)
        if size and size < least:
            owner = f"pools.{name}" if getattr(pool, key) else f"profiles.{show(pool.profile)}"
            yield f"{owner}.{key}: {size}{unit} fails kubeadm's check of a control plane; give at least {least}{unit}"

    if draft.distribution == "kubeadm" and pool.role == "control-plane":
        yield from attempt(too_small, "cpu", 2, "")
        yield from attempt(too_small, "memory", 1700, "Mi")


def _names(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    first, last = draft.node_name(name, 1), draft.node_name(name, pool.count)
    if len(last) > 63 and len(draft.name) <= MAX_NAME:
        yield f"pools.{name}: {show(last)} is longer than a host name's 63 characters; shorten the pool's name"
    for node in pool.nodes:
        found = re.fullmatch(rf"{re.escape(first[:-1])}([0-9]{{1,9}})", node)
        if not found or int(found[1]) > pool.count:
            has = f"which has {show(first)} to {show(last)}" if pool.count else "which is empty"
            yield f"pools.{name}.nodes: {show(node)} is not a node of this pool, {has}; correct or remove the entry"


def _hosts(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    named = [(f"pools.{name}.hosts", host) for host in pool.hosts]
    named += [(f"pools.{name}.nodes.{node}.host", each.host) for node, each in pool.nodes.items() if each.host]
    for key, host in named:
        if draft.backend == "docker":
            yield f"{key}: {host} has no effect on docker, where every node is on this machine; remove it"
        elif draft.hosts and host not in draft.hosts:
            yield f"{key}: {host} is not in {draft.backend}.hosts ({', '.join(draft.hosts)}); add it there, or pick one"


def _backend(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    given = {}
    if draft.backend != "proxmox":
        given = {"datastore": pool.datastore, "firstVmId": pool.first_vm_id}
        given |= {f"nodes.{node}.datastore": each.datastore for node, each in pool.nodes.items()}
    for key, value in given.items():
        if value:
            yield f"pools.{name}.{key}: {value} is for proxmox, and has no effect on {draft.backend}; remove it"
    if draft.backend != "libvirt" and (pool.bandwidth or draft.profile(pool).bandwidth):
        owner = f"pools.{name}" if pool.bandwidth else f"profiles.{show(pool.profile)}"
        yield f"{owner}.bandwidth: is for libvirt, and has no effect on {draft.backend}; remove it"
    if draft.backend == "docker":
        for key, hardware in (("disks", pool.disks), ("devices", pool.devices), ("nics", pool.nics)):
            if hardware:
                yield f"pools.{name}.{key}: is not available on docker; remove it, or use proxmox or libvirt"


def _talos(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if draft.distribution != "talos":
        if pool.talos:
            yield f"pools.{name}.talos: has no effect with the distribution {draft.distribution}; remove it"
        return
    for disk, each in pool.disks.items():
        if each.mount and not each.mount.startswith("/var/"):
            yield f"pools.{name}.disks.{disk}.mount: {each.mount} is read-only on Talos; use a path under /var"


def _labels(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    for (key, effect), times in Counter((taint.key, taint.effect) for taint in pool.taints).items():
        if times > 1:
            yield f"pools.{name}.taints: {key}:{effect} is listed {times} times; keep one"
    for label in pool.labels:
        if label == "kubernetes.io/hostname":
            yield f"pools.{name}.labels: {label} is each node's own name; remove it"
        elif label in (REGION, ZONE) and draft.backend == "proxmox":
            yield f"pools.{name}.labels: {label} is set from proxmox.region and the node's host; remove it"


def _disks(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if len(pool.disks) > MAX_DISKS:
        yield f"pools.{name}.disks: {len(pool.disks)} disks do not fit a VM; use at most {MAX_DISKS}"
    if "cidata" in pool.disks:
        yield f"pools.{name}.disks: cidata is the name of the cloud-init drive; pick another"
    for mount, times in Counter(disk.mount for disk in pool.disks.values()).items():
        if mount and times > 1:
            yield f"pools.{name}.disks: {mount} is the mount of {times} disks; give each its own"


def _devices(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if len(pool.devices) > MAX_DEVICES:
        yield f"pools.{name}.devices: {len(pool.devices)} devices do not fit a VM; use at most {MAX_DEVICES}"
    for index, device in enumerate(pool.devices):
        key = f"pools.{name}.devices[{index}]"
        if draft.backend == "proxmox" and (device.address or not device.mapping):
            yield f"{key}: a token can pass through mapped devices only; give `mapping` alone, a PCI mapping's name"
        elif draft.backend == "libvirt" and (device.mapping or not device.address):
            yield f"{key}: libvirt has no mappings; give `address` alone, such as 0000:01:00.0"


def _nics(draft: Draft, name: str, pool: PoolConfig) -> Iterator[str]:
    if len(pool.nics) > MAX_NICS:
        yield f"pools.{name}.nics: {len(pool.nics)} more cards do not fit a VM; use at most {MAX_NICS}"
    for index, nic in enumerate(pool.nics):
        if first := nic.first_address:
            start, end = int(first.network.network_address), int(first.network.broadcast_address)
            if not start < int(first.ip) <= end - pool.count:
                yield (
                    f"pools.{name}.nics[{index}].firstAddress: {first} leaves no room for {pool.count} nodes "
                    f"in {first.network}; start further from its ends"
                )


def _vm_ids(draft: Draft) -> Iterator[str]:
    def ids(name: str, pool: PoolConfig) -> list[int]:
        return [first_vm_id(draft, pool) + number - 1 for number in draft.numbers(name)]

    owners: dict[int, str] = {}
    for name, pool in draft.config.pools.items() if draft.backend == "proxmox" else ():
        own, key = list(attempt(ids, name, pool)), f"pools.{name}.firstVmId"
        other = next((each for each in own if each in owners), None)
        if CSI_VM_ID in own:
            yield f"{key}: {own[0]} gives a node the id {CSI_VM_ID}, which owns the CSI's volumes; pick another range"
        elif own and own[-1] > MAX_VM_ID:
            yield f"{key}: {own[0]} runs past Proxmox's highest id, {MAX_VM_ID}; start lower"
        # Two derived ids meet only where the addresses do, and that is reported.
        elif other and (pool.first_vm_id or draft.config.pools[owners[other]].first_vm_id):
            yield f"{key}: {own[0]}-{own[-1]} overlaps the VM ids of pools.{owners[other]} at {other}; move one pool"
        owners |= dict.fromkeys(own, name)


def _hold(draft: Draft) -> Iterator[str]:
    if not (hold := draft.config.rollout.hold):
        return
    nodes = [draft.node_name(name, number) for name in draft.config.pools for number in draft.numbers(name)]
    for node in sorted(set(hold) - set(nodes))[:20]:
        fix = f"remove it, or name one like {show(nodes[0])}" if nodes else "remove it"
        yield f"rollout.hold: {show(node)} is not a node of this stack; {fix}"
