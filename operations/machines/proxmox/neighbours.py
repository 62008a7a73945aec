"""Whether something else already uses the VM ids, addresses or MACs of a Plan."""

import re
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_network

from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.model.words import some
from kubewright.operations.clients.https import listens
from kubewright.operations.machines.proxmox import guests
from kubewright.operations.machines.proxmox.api import CONNECTIONS, Api
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import Config, mark_of, options
from kubewright.operations.machines.strangers import is_namesake, namesake
from kubewright.operations.reporting.findings import Finding
from kubewright.operations.reporting.progress import together

_PORTS = (22, 50000)  # SSH and the Talos API: where the steps would go


def clashes(api: Api, job: Job, creating: Sequence[Node], listed: Mapping[int, Guest]) -> Iterator[Finding]:
    """`listed` are the guests on online hosts."""
    new = {node.name for node in creating}
    places = [*job.plan.nodes, *job.run.departing, *job.run.rebuilding]
    # A guest with the id and name of a machine that we have is taken for ours, which spares a call per node.
    # The mark itself is read before anything is done to it.
    old = [*(node for node in job.plan.nodes if node.name not in new), *job.run.departing, *job.run.rebuilding]
    ours = {n.vm_id: n.name for n in old if (guest := listed.get(n.vm_id or 0)) and guest.name == n.name}
    ids = {node.vm_id for node in places}
    doubtful = [guest for guest in listed.values() if guest.id not in ours and (creating or guest.id in ids)]
    configs = together(lambda guest: guests.config_of(api, guest), doubtful, CONNECTIONS)

    strangers: dict[Guest, Config] = {}
    for guest, config in zip(doubtful, configs, strict=True):
        if config is not None and (mark := guests.owned(guest, config, job.identity.cluster_id)):
            ours[guest.id] = mark.node
        elif config is not None:
            strangers[guest] = config
    by_id = {guest.id: guest for guest in strangers}
    marks = {guest.id: mark_of(guest.id, config) for guest, config in strangers.items()}
    if lost := [node.name for node in creating if is_namesake(marks.get(node.vm_id or 0), node.name)]:
        yield namesake(some(lost))
        return  # their ids and addresses clash too, and the fixes for that would mislead
    for node in places:
        if stranger := by_id.pop(node.vm_id or 0, None):
            error = (
                guests.taken(stranger, job.plan, node) if node.name in new else guests.usurped(api, stranger, node.name)
            )
            yield Finding(error.problem, error.fix)

    fresh = [node for node in creating if node.name not in ours.values()]
    addresses = {address: node for node in fresh for address in (node.address, node.address6) if address}
    wanted = {address: node.name for address, node in addresses.items()} | {n.mac.lower(): n.name for n in fresh}
    if not ours and fresh and job.plan.network.vip:
        wanted[job.plan.network.vip] = "network.vip"
    for guest, config in strangers.items():
        for value in sorted(_claims(config) & wanted.keys()):
            addresses.pop(value, None)
            yield Finding(
                f"{wanted[value]}: {value} is also configured on {guest}",
                "give one of them another",
                blocking=guest.status == "running",
            )
    unclaimed = addresses.keys() - {node.address for node in old}
    yield from _answering([node for node in fresh if node.address in unclaimed], job)


def _claims(config: Config) -> set[str]:
    values = [value for key in config if re.fullmatch(r"(net|ipconfig)\d+", key) for value in _own(config[key])]
    return {value.partition("/")[0].lower() for value in values}


def _own(card: object) -> list[str]:
    return [value for key, value in options(card).items() if not key.startswith("gw")]


def _answers(address: str) -> bool:
    return any(listens(address, port, timeout=0.3) for port in _PORTS)


def _answering(nodes: Sequence[Node], job: Job) -> Iterator[Finding]:
    answers = together(lambda node: _answers(node.address), nodes, limit=128)
    # Some tunnels accept every connection. Nothing has the subnet's own address, so it gives them away.
    if any(answers) and not _answers(str(ip_network(job.plan.network.subnet).network_address)):
        for node, answered in zip(nodes, answers, strict=True):
            if answered:
                fix = f"free it, or change {job.plan.key(node, 'firstAddress')}"
                yield Finding(f"{node.name}: something already answers at {node.address}", fix)
