"""What to say of where the nodes are, and of their moves."""

from collections import defaultdict
from collections.abc import Iterator

from kubewright.model.plan import Plan
from kubewright.model.quorum import SPREAD, quorum_risks
from kubewright.model.words import some


def warnings(plan: Plan) -> Iterator[str]:
    members = plan.control_planes if plan.has_kubernetes else ()
    at_home = list(quorum_risks([node.home or node.host for node in members]))
    for risk in quorum_risks([node.host for node in members]):
        if risk in at_home:
            yield f"{plan.backend}.hosts: {risk}; {SPREAD}"
        else:
            yield f"proxmox.maintenance: meanwhile {risk}; take a backup, and keep the maintenance short"
    for host in plan.proxmox.maintenance if plan.proxmox else ():
        if left := [node.name for node in plan.nodes if node.host == host]:
            yield f"proxmox.maintenance: {host} is not emptied of {some(left)}; they are held, and go down with it"


def refusals(old: Plan, new: Plan) -> Iterator[str]:
    lost = [node for node in old.control_planes if node.host in new.lost_hosts]
    if new.has_kubernetes and lost and 2 * len(lost) >= len(old.control_planes):
        yield (
            f"{new.backend}.lostHosts: {len(lost)} of {len(old.control_planes)} control planes "
            f"({some([node.name for node in lost])}) are lost, so etcd has no quorum to take in new ones; keep the "
            "line, and bring the cluster back from a backup with `kubewright restore` (docs/recovery.md)"
        )


def unmoved(old: Plan, new: Plan) -> Iterator[str]:
    """A line for each edit of `hosts`, or removed pin, that lets running nodes stay where they are."""
    before, after, nodes = old.host_choices or {}, new.host_choices or {}, defaultdict(list)
    places = {(node.name, node.host) for node in old.nodes}
    for node in new.nodes:
        was, now = before.get(node.name), after.get(node.name)
        if was and now and was != now and (node.name, node.host) in places:
            edits = [*(f"+{host}" for host in now if host not in was), *(f"-{host}" for host in was if host not in now)]
            nodes[some(edits)].append(node.name)
    for text, names in nodes.items():
        yield f"hosts ({text}): new machines only, not {some(names)}; to move a node, give it a `host`"
