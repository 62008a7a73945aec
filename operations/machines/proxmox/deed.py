"""The check that runs before Pulumi deletes a VM: that the id still belongs to the VM which Pulumi made."""

from kubewright.model.identity import Mark
from kubewright.model.plan import Frozen, Proxmox
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import guests
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError


class Deed(Frozen):
    """Stored in the state, and read by whichever later version runs the deletion."""

    proxmox: Proxmox
    credentials: Credentials
    vm_id: int
    mark: Mark


def verify(deed: Deed) -> None:
    try:
        api = Api(deed.proxmox, deed.credentials)
        guest = guests.index(api).get(deed.vm_id)
        config = guests.config_of(api, guest) if guest else None
    except ProxmoxError:
        return  # a stored token may have been replaced since, which must not block the deletion for ever
    if guest and config is not None and not guests.owned(guest, config, deed.mark.cluster_id):
        raise guests.usurped(api, guest, deed.mark.node)
