"""A cluster's own NAT network."""

from kubewright.model.errors import KubewrightError
from kubewright.operations.machines.libvirt.host import Host
from kubewright.operations.reporting.progress import say


def vacate(host: Host, name: str) -> None:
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
