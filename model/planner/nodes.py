"""Spells out every node. All that a node gets follows from its name and its own cascade, never from another pool."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from kubewright.model import talos_images
from kubewright.model.config.pools import NodeConfig, PoolConfig
from kubewright.model.plan import CONTROL_PLANE_TAINT, Bandwidth, Nic, Node, Plan, Taint
from kubewright.model.planner import cluster, kubeadm, proxmox
from kubewright.model.planner.cascade import Group
from kubewright.model.planner.draft import Draft

REGION, ZONE = "topology.kubernetes.io/region", "topology.kubernetes.io/zone"


def mac(cluster_name: str, node: str, card: int = 0) -> str:
    digest = hashlib.sha256(f"{cluster_name}/{node}/{card}".encode()).digest()
    return (b"\x02" + digest[:5]).hex(":").upper()  # 02: unicast, locally administered


def first_vm_id(draft: Draft, pool: PoolConfig) -> int:
    """Three digits for the cluster, then the address: ids are apart wherever addresses are."""
    thousands = 100 + int.from_bytes(hashlib.sha256(draft.name.encode()).digest()[:4]) % 900
    return pool.first_vm_id or thousands * 1000 + draft.offset(pool)


def build(draft: Draft) -> tuple[Node, ...]:
    """Those that are not held lack their `birth`, which needs the whole Plan."""
    before = {node.name: node for node in draft.previous.nodes} if draft.previous else {}
    held = {name: before[name] for name in draft.config.rollout.hold if name in before}
    allowed = draft.config.cluster.schedule_on_control_planes
    reserved = draft.distribution.kubernetes and not (draft.count("worker") == 0 if allowed is None else allowed)
    nodes = [node for name in sorted(draft.config.pools) for node in _pool(draft, name, before, reserved)]
    return tuple(sorted((held.get(node.name, node) for node in nodes), key=lambda node: not node.is_control_plane))


def _pool(draft: Draft, pool_name: str, before: dict[str, Node], reserved: bool) -> Iterator[Node]:
    pool = draft.config.pools[pool_name]
    groups = [(group, _alike(draft, group, reserved)) for group in draft.groups if group.pool == pool_name]
    settings = {number: (group, alike) for group, alike in groups for number in group.numbers}
    names = {number: draft.node_name(pool_name, number) for number in sorted(settings)}
    hosts = _place(draft, pool, names, before)
    first6, plain, region = draft.first_address6(pool), NodeConfig(), proxmox.region(draft)
    in_cluster = draft.backend.topology and draft.distribution.kubernetes
    for number, name in names.items():
        (group, alike), own, host, step = settings[number], pool.nodes.get(name, plain), hosts.get(name), number - 1
        vm_id = first_vm_id(draft, pool) + step if draft.backend.takes("firstVmId") else None
        topology = {REGION: region, ZONE: str(host)} if in_cluster else {}
        single = {
            "name": name,
            "generation": own.generation,
            "address": str(pool.first_address + step),
            "address6": str(first6 + step) if first6 else None,
            "mac": own.mac or mac(draft.name, name),
            "host": host,
            "vm_id": vm_id,
            "nics": tuple(_nics(draft, group, name, 0 if group.has_own_cards else step)),
            "labels": dict(sorted((group.settings.labels | topology).items())),
            "provider_id": f"{draft.backend.name}://{region}/{vm_id}" if in_cluster else None,
        }
        yield Node(**alike | single)


def _alike(draft: Draft, group: Group, reserved: bool) -> dict[str, Any]:
    """What a group's nodes have alike. A setting goes as it is to the Node's field of its name, unless named here."""
    settings, given, role = group.settings, draft.config.cluster, draft.config.pools[group.pool].role
    taints = [Taint(**dict(taint)) for taint in settings.taints]
    has_own = any((each.key, each.effect) == (CONTROL_PLANE_TAINT.key, "NoSchedule") for each in taints)
    if reserved and role == "control-plane" and not has_own:
        taints.append(CONTROL_PLANE_TAINT)
    limit = settings.bandwidth
    limited = limit and (limit.inbound or limit.outbound)
    talos = image = None
    if given.talos and (own := settings.talos):
        talos, image = talos_images.system(
            given.talos.factory, given.talos.version, own.extensions, own.patches, own.kernel_args
        )
    return {name: value for name, value in settings if name in Node.model_fields and value is not None} | {
        "pool": group.pool,
        "role": role,
        "birth": "",
        "memory_mib": settings.memory,
        "disk_gib": settings.disk,
        "datastore": settings.datastore or (draft.config.proxmox and draft.config.proxmox.datastore),
        "disks": [
            {"name": name, "size_gib": it.size, "mount": it.mount} for name, it in sorted(settings.disks.items())
        ],
        "devices": [dict(device) for device in settings.devices],
        "bandwidth": Bandwidth(inbound_mbit=limit.inbound, outbound_mbit=limit.outbound) if limit and limited else None,
        "taints": sorted(taints, key=lambda taint: (taint.key, taint.effect)),
        "kubernetes_version": given.kubernetes_version if draft.distribution.kubernetes else None,
        "image": cluster.image(settings.image) if settings.image else image,
        "talos": talos,
        "vm": proxmox.vm(draft, settings.vm),
        "cloud_init": None if settings.cloud_init == given.cloud_init else settings.cloud_init,
        "kubeadm": kubeadm.build(settings.kubeadm),
    }


def _nics(draft: Draft, group: Group, node: str, step: int) -> Iterator[Nic]:
    for card, nic in enumerate(group.settings.nics, 1):
        first = nic.first_address
        address = f"{first.ip + step}/{first.network.prefixlen}" if first else None
        yield Nic(bridge=nic.bridge, mac=mac(draft.name, node, card), vlan=nic.vlan, mtu=nic.mtu, address=address)


def _place(draft: Draft, pool: PoolConfig, names: dict[int, str], before: dict[str, Node]) -> dict[str, str]:
    """A node keeps its host while the pool may use it. A new one goes where the pool has fewest."""
    hosts = list(dict.fromkeys(pool.hosts)) or draft.hosts
    placed = {}
    for name in names.values() if hosts else ():
        was = before[name].host if name in before else None
        if name in pool.nodes and (pinned := pool.nodes[name].host):
            placed[name] = pinned
        elif was and (was in hosts or name in draft.config.rollout.hold):
            placed[name] = was
    load = Counter(placed.values())
    for number, name in names.items() if hosts else ():
        if name not in placed:
            turn = (number - 1) % len(hosts)
            placed[name] = min(hosts[turn:] + hosts[:turn], key=load.__getitem__)
            load[placed[name]] += 1
    return placed


def clashes(draft: Draft, plan: Plan) -> Iterator[str]:
    """What only shows once the nodes are placed, and the held ones have their old records back."""
    hold, nodes = set(draft.config.rollout.hold), plan.nodes
    owners: dict[str, Node] = {}
    for node in nodes:
        for key, thing in node.exclusive():
            if (other := owners.get(thing)) and key != "nics":  # cards are checked with the network
                held = " (a held node keeps what it had)" if hold & {node.name, other.name} else ""
                yield f"{plan.key(node, key)}: {node.name} and {other.name} both get {thing}{held}; change one"
            owners[thing] = node
    used = sorted({node.host for node in nodes if node.host})
    if draft.config.libvirt:
        if len(used) > 1 and not draft.config.network.bridge:
            yield f"network.bridge: is missing, and a NAT network cannot span {', '.join(used)}; name a shared bridge"
        for host in set(used) - set(draft.hosts):
            yield f"libvirt.hosts: {host} is missing, and a held node is still on it; put it back"
