"""What the stack file once gave a Proxmox VM, and no longer does.

The VM cannot tell that from what people added to it or did with it, which stays. So a run names these things.
"""

from collections.abc import Iterable, Mapping

from kubewright.model.plan import Node, Plan

Dropped = dict[str, tuple[str, ...]]  # by node; each is `kind:value`, as runs store it


def given(plan: Plan, node: Node) -> set[str]:
    vm = plan.vm(node)
    kinds: dict[str, Iterable[object]] = {
        "host": [node.host],
        "datastore": [node.datastore],
        "disk": [disk.name for disk in node.disks],
        "card": [nic.mac.upper() for nic in node.nics],
        # Numbered, because a node may have several devices of one mapping.
        "device": [f"{each.mapping}:{node.devices[:at].count(each)}" for at, each in enumerate(node.devices)],
        "tag": vm.tags,
        "order": [vm.startup_order],
        "pool": [vm.pool],
        "cache": [vm.disk_cache],
        "backup": [None if vm.disk_backup is None else int(vm.disk_backup)],
    }
    return {f"{kind}:{value}" for kind, values in kinds.items() for value in values if value is not None}


def dropped(plan: Plan, earlier: Iterable[Plan], left: Mapping[str, Iterable[str]]) -> Dropped:
    """`left` is what the last run named. Give it unless that run finished with no node on hold."""
    if not plan.proxmox:
        return {}
    births = {node.name: node.birth for node in plan.nodes}
    once = {name: set(left.get(name, ())) for name in births}
    for old in earlier:
        for was in old.nodes:
            if births.get(was.name) == was.birth:
                once[was.name] |= given(old, was)
    return {node.name: tuple(sorted(gone)) for node in plan.nodes if (gone := once[node.name] - given(plan, node))}


def of_kind(kind: str, gone: Iterable[str]) -> set[str]:
    return {each.removeprefix(f"{kind}:") for each in gone if each.startswith(f"{kind}:")}
