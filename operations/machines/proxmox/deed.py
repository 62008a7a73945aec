"""What Pulumi keeps beside a Proxmox VM, to check before its deletion that the id is still that VM's."""

from kubewright.model.identity import Mark
from kubewright.model.plan import Frozen, Proxmox
from kubewright.model.run import Credentials


class Deed(Frozen):
    """Stored in the state, and read by whichever later version runs the deletion."""

    proxmox: Proxmox
    credentials: Credentials
    vm_id: int
    mark: Mark
