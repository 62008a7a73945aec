"""The libvirt hosts."""

from typing import Annotated, Literal

from kubewright.model import edits
from kubewright.model.effects import Edit
from kubewright.model.plan.base import Frozen


class Libvirt(Frozen):
    hosts: dict[str, str]  # name: URI
    # the storage pool; made as a directory pool when missing
    pool: Annotated[str, Edit("fixed", "libvirt.pool")] = "kubewright"
    virtualization: Annotated[
        Literal["auto", "kvm", "qemu"],
        Edit("restart", "libvirt.virtualization", show=edits.unless_auto),
        Edit("new machines only", "libvirt.virtualization", show=edits.to_auto, note="to `auto`"),
    ] = "auto"
    # by node: the MAC and PCI addresses that edits took from it, and that are thus not the user's own attachments
    dropped: dict[str, tuple[str, ...]] = {}
