"""Keeps the clusters and pools of one stack apart. None of them sees another in its own Plan."""

from collections.abc import Iterator
from ipaddress import ip_network
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pulumi import Resource
from pulumi.runtime import get_root_resource

from kubewright.model.errors import ConfigError
from kubewright.model.plan import Plan


class Neighbour(NamedTuple):
    name: str  # the component's
    plan: Plan
    running: bool  # an earlier run made it, under the Plan's name


# By stack: one process may run many inline programs.
_declared: WeakKeyDictionary[Resource, list[Neighbour]] = WeakKeyDictionary()


def _taken(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each thing that only one can have, with the key that moves it."""
    if plan.network.vip:
        yield f"the address {plan.network.vip}", "network.vip"
    for node in plan.nodes:
        yield f"the node name {node.name}", "cluster.name"
        yield f"the address {node.address}", plan.key(node, "firstAddress")
        for endpoint in plan.proxmox.endpoints if plan.proxmox else ():
            yield f"the VM id {node.vm_id} at {endpoint}", plan.key(node, "firstVmId")


def _clashes(new: Neighbour, other: Neighbour) -> Iterator[str]:
    ours, theirs = new.plan, other.plan
    # Namesakes on two back ends can run, though the commands and the kubeconfigs confuse them.
    if not (new.running and other.running):
        if new.name == other.name:
            yield f"name: {new.name} is also another Cluster or VmPool of this stack; give each its own"
        elif ours.name == theirs.name:
            yield f"cluster.name: {ours.name} is also the name of {other.name}'s machines; set another"
    taken = dict(_taken(theirs))
    shared = {key: thing for thing, key in _taken(ours) if thing in taken}
    if ours.name == theirs.name and not (new.running and other.running):
        shared.pop("cluster.name", None)
    yield from (f"{key}: {other.name} has {thing} too; change one" for key, thing in shared.items())
    own_networks = not ours.network.bridge and not theirs.network.bridge
    if own_networks and ip_network(ours.network.subnet).overlaps(ip_network(theirs.network.subnet)):
        yield (
            f"network.subnet: {ours.network.subnet} overlaps that of {other.name}, and without a bridge each makes a "
            "network of its own; choose another range"
        )


def move_in(new: Neighbour) -> None:
    stack = get_root_resource()
    assert stack, "a component was just registered under it"
    others = _declared.setdefault(stack, [])
    if problems := [problem for other in others for problem in _clashes(new, other)]:
        raise ConfigError(problems)
    others.append(new)
