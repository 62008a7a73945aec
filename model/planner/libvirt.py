"""The libvirt hosts."""

from collections.abc import Iterator

from kubewright.model.plan import Libvirt, Node, Plan
from kubewright.model.planner.draft import Draft, attempt


def problems(draft: Draft) -> Iterator[str]:
    yield from attempt(_lost_hosts, draft)


def _lost_hosts(draft: Draft) -> Iterator[str]:
    if (given := draft.config.libvirt) and given.lost_hosts and not draft.config.network.bridge:
        yield (
            "libvirt.lostHosts: a NAT network is on one host, so the whole cluster went with it; "
            "restore a backup into a new stack (docs/recovery.md)"
        )


def build(draft: Draft) -> Libvirt | None:
    if not (given := draft.config.libvirt):
        return None
    return Libvirt(hosts=dict(sorted(given.hosts.items())), pool=given.pool, virtualization=given.virtualization)


def _attached(node: Node) -> set[str]:
    return {nic.mac.lower() for nic in node.nics} | {it.address.lower() for it in node.devices if it.address}


def with_dropped(plan: Plan, previous: Plan | None) -> Plan:
    """With `libvirt.dropped`, which a machine keeps until it is rebuilt."""
    if not (plan.libvirt and previous and previous.libvirt):
        return plan
    before = {node.name: node for node in previous.nodes}
    dropped: dict[str, tuple[str, ...]] = {}
    for node in plan.nodes:
        if (was := before.get(node.name)) and was.birth == node.birth:
            gone = {*previous.libvirt.dropped.get(node.name, ()), *_attached(was)} - _attached(node)
            dropped |= {node.name: tuple(sorted(gone))} if gone else {}
    return plan.model_copy(update={"libvirt": plan.libvirt.model_copy(update={"dropped": dropped})})
