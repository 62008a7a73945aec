"""What a host that was given up still has of a cluster, once it is back."""

from collections.abc import Iterator

from kubewright.model.errors import FixableError
from kubewright.operations.clients.process import TimedOut
from kubewright.operations.machines.libvirt.guest import own_mark
from kubewright.operations.machines.libvirt.host import Host
from kubewright.operations.machines.libvirt.pool import Pool
from kubewright.operations.reporting.findings import Finding


def superseded(host: Host, name: str, running: bool, blocking: bool) -> Finding:
    virsh = f"virsh -c '{host.uri}'"
    danger = "runs, with the addresses of a node" if running else "would start with the host"
    stop = f"`{virsh} destroy {name}` and " if running else ""
    return Finding(
        f"{host.name} still has an old machine {name}, which {danger}", f"run {stop}`{virsh} undefine {name}`", blocking
    )


def on_lost_host(pool: Pool, cluster_id: str) -> Iterator[Finding]:
    host = pool.host
    try:
        host.virsh("uri", timeout=15)
    except (FixableError, TimedOut):
        return  # it is still gone

    for domain in (each for each in host.domains() if own_mark(each, cluster_id)):
        yield superseded(host, domain.findtext("name", ""), "id" in domain.attrib, blocking=False)
    if volumes := [name for name in pool.volumes() if f".{cluster_id}." in name]:
        yield Finding(
            f"{host.name} still has the volumes {', '.join(volumes)}",
            f"save what you need, then run `virsh -c '{host.uri}' vol-delete --pool {pool.name} NAME` for each",
            blocking=False,
        )
