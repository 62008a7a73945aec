"""The VMs that a lost host still has. Their addresses belong to the nodes that took their place."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from kubewright.model.run import Job
from kubewright.model.words import some
from kubewright.operations.machines.proxmox import guests
from kubewright.operations.machines.proxmox.api import Api
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.reporting.findings import Finding


def findings(api: Api, job: Job, listed: Mapping[int, Guest], online: Collection[str]) -> Iterator[Finding]:
    """`online` includes a lost host that has come back."""
    plan, left = job.plan, defaultdict(list)
    old = {node.vm_id for node in (*job.run.departing, *job.run.rebuilding)}
    planned = {node.vm_id: node for node in plan.nodes}
    for guest in sorted(listed.values(), key=lambda guest: guest.id):
        # The cluster knows a guest's tags, but only its host can show its mark.
        tagged = {"kubewright", plan.name} <= guest.tags
        if guest.host not in plan.lost_hosts:
            if guest.id not in {*old, *planned} and guest.host in online and _is_double(api, job, guest):
                yield Finding(
                    f"{guest} is an earlier machine of that node, and has its address",
                    f"run `qm stop {guest.id}; qm destroy {guest.id} --purge` on {guest.host}",
                    blocking=False,
                )
        elif (node := planned.get(guest.id)) and node.name not in job.run.creating:
            yield Finding(
                f"{node.name}: its VM was moved to {guest.host}, which is lost",
                f"set pools.{node.pool}.nodes.{node.name}.vmId to a free id, which rebuilds it",
            )
        elif tagged or guest.id in old:
            left[guest.host].append(str(guest.id))
    for was in (*job.run.departing, *job.run.rebuilding):
        found = listed.get(was.vm_id or 0)
        rescued = was.host in plan.lost_hosts and found and found.host not in plan.lost_hosts
        if found and rescued and was.name not in plan.rollout.allow_data_loss:
            yield Finding(
                f"{was.name}: is planned on the lost host {was.host}, but is {found} now, which would be deleted",
                f"to keep it, pin its `host` to {found.host} and run `pulumi up` before you list {was.host} as lost; "
                "or add it to rollout.allowDataLoss",
            )
    for host, ids in left.items():
        if host in online:
            problem = f"the lost host {host} is back, with VMs whose addresses other nodes have now: {some(ids, 50)}"
            fix = f"run `qm stop ID; qm destroy ID --purge` on {host} for each, then take it out of proxmox.lostHosts"
        else:
            problem = f"the lost host {host} still has VMs, which would start if it came back: {some(ids, 50)}"
            fix = f"on any other host, run `rm /etc/pve/nodes/{host}/qemu-server/ID.conf` for each"
        yield Finding(problem, fix, blocking=False)


def _is_double(api: Api, job: Job, guest: Guest) -> bool:
    config = guests.config_of(api, guest) if guest.kind == "qemu" and job.plan.node(guest.name) else None
    return bool(config and guests.owned(guest, config, job.identity.cluster_id))
