"""Clearing what an interrupted run made on a libvirt host and did not record, before it is made again."""

from kubewright.model.errors import KubewrightError
from kubewright.operations.machines.libvirt.host import Host
from kubewright.operations.machines.libvirt.pool import Pool
from kubewright.operations.reporting.progress import say


def vacate_network(host: Host, name: str) -> None:
    """Clear the network that an interrupted run made and did not record. Its name holds the cluster's id."""
    if name not in host.names("net-list", "--all"):
        return
    for domain in host.domains():
        if any(source.get("network") == name for source in domain.iterfind("devices/interface/source")):
            raise KubewrightError(
                f"{host.name}: the network {name} is not in the stack's state, but the machine "
                f"{domain.findtext('name')} is on it; restore the state, or remove that machine"
            )
    say(host.name, f"deleting the unused network {name}, which an interrupted run left")
    if name in host.names("net-list"):
        host.virsh("net-destroy", "--network", name)
    host.virsh("net-undefine", "--network", name)


def vacate_volume(pool: Pool, name: str) -> None:
    """Make sure that no volume has this name: the provider would adopt it, with all that is on it."""
    pool.ensure()
    if name not in pool.volumes():
        return
    volume = pool.volume(name)
    for domain in pool.host.domains():
        if any(source.get("file") == volume.path for source in domain.iterfind("devices/disk//source")):
            raise KubewrightError(
                f"{pool.host.name}: the volume {name} is not in the stack's state, but the machine "
                f"{domain.findtext('name')} uses it; detach it, or remove that machine"
            )
    if not name.endswith(".iso") and not volume.is_blank:
        raise KubewrightError(
            f"{pool.host.name}: the volume {name} holds data but is not in the stack's state; save what you need, "
            f"then run `virsh -c '{pool.host.uri}' vol-delete --pool {pool.name} {name}`"
        )
    say(pool.host.name, f"deleting the unused volume {name}, which an interrupted run left")
    pool.delete(name)
