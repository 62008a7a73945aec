"""The libvirt hosts."""

from kubewright.model.plan import Libvirt
from kubewright.model.planner.draft import Draft


def build(draft: Draft) -> Libvirt | None:
    if not (given := draft.config.libvirt):
        return None
    return Libvirt(hosts=dict(sorted(given.hosts.items())), pool=given.pool, virtualization=given.virtualization)
