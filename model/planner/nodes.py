"""Spells out every node. But for a control plane's first host, what a node gets never follows from another pool."""

from collections.abc import Iterator
from typing import Any

from kubewright.model import talos_images
from kubewright.model.cloud_config import as_meant
from kubewright.model.labels import REGION, ZONE
from kubewright.model.plan import CONTROL_PLANE_TAINT, Bandwidth, Node, Plan, Taint
from kubewright.model.planner import cards, cluster, kubeadm, numbering, placement, proxmox
from kubewright.model.planner.cards import mac as mac
from kubewright.model.planner.cascade import Group
from kubewright.model.planner.draft import Draft


def build(draft: Draft) -> tuple[Node, ...]:
    """Those that are not held lack their `birth`, which needs the whole Plan."""
    held = {name: draft.before[name] for name in draft.config.rollout.hold if name in draft.before}
    nodes = (held.get(node.name, node) for node in _as_written(draft))
    return tuple(sorted(nodes, key=lambda node: not node.is_control_plane))


def _as_written(draft: Draft) -> Iterator[Node]:
    allowed, seats = draft.config.cluster.schedule_on_control_planes, draft.all_seats
    reserved = draft.distribution.kubernetes and not (draft.count("worker") == 0 if allowed is None else allowed)
    groups = [(group, _alike(draft, group, reserved)) for group in draft.groups]
    settings = {seat.name: (group, alike) for group, alike in groups for seat in group.seats}
    places, region = placement.place(draft), proxmox.region(draft)
    given_ids = {seat.name: number for seat in seats if (number := numbering.vm_id(draft, seat))}
    vm_ids = placement.vm_ids(draft, given_ids, places)
    in_cluster = draft.backend.topology and draft.distribution.kubernetes
    for seat in seats:
        name, (group, alike), place, was = (
            seat.name,
            settings[seat.name],
            places[seat.name],
            draft.before.get(seat.name),
        )
        vm_id, address6 = vm_ids.get(name), numbering.address6(draft, seat)
        topology = {REGION: region, ZONE: str(place.host)} if in_cluster else {}
        step = 0 if group.has_own_cards or not seat.number else seat.number - 1
        single = {
            "name": name,
            "generation": seat.own.generation + draft.config.pools[seat.pool].generation - 1,
            "address": str(numbering.address(draft, seat)),
            "address6": str(address6) if address6 else None,
            "mac": seat.own.mac or mac(draft.name, name),
            "host": place.host,
            "home": place.home,
            "vm_id": vm_id,
            "given_vm_id": given_ids[name] if vm_id != given_ids.get(name) else None,
            "nics": cards.build(draft.name, name, group.settings.nics, step, was.nics if was else ()),
            "labels": dict(sorted((group.settings.labels | topology).items())),
            "provider_id": f"{draft.backend.name}://{region}/{vm_id}" if in_cluster else None,
        }
        yield Node(**alike | single)


def owners(draft: Draft) -> dict[str, dict[str, str]]:
    """For `Origins.owners`."""
    found = {}
    for group in draft.groups:
        found[group.key] = origins = group.origins()
        for seat in group.seats:
            if own := numbering.own_keys(draft, seat):
                found[seat.key] = origins | dict.fromkeys(own, seat.key)
    return dict(sorted(found.items()))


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
        "cloud_init": None if as_meant(settings.cloud_init) == as_meant(given.cloud_init) else settings.cloud_init,
        "kubeadm": kubeadm.for_node(draft, settings.kubeadm, role),
    }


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
    yield from placement.clashes(draft, plan)
    used = sorted({node.host for node in nodes if node.host})
    if draft.config.libvirt:
        if len(used) > 1 and not draft.config.network.bridge:
            yield f"network.bridge: is missing, and a NAT network cannot span {', '.join(used)}; name a shared bridge"
        for host in set(used) - set(draft.hosts):
            yield f"libvirt.hosts: {host} is missing, and a held node is still on it; put it back"
