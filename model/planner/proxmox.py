"""The Proxmox cluster, and each VM's settings."""

from collections.abc import Iterator

from kubewright.model.config.proxmox import VmConfig
from kubewright.model.plan import Proxmox, Vm
from kubewright.model.planner.draft import Draft, attempt


def problems(draft: Draft) -> Iterator[str]:
    yield from attempt(_trust, draft)


def _trust(draft: Draft) -> Iterator[str]:
    if (proxmox := draft.config.proxmox) and proxmox.insecure and proxmox.ca_file:
        yield "proxmox.insecure: true would leave caFile unused; remove one of the two"


def build(draft: Draft) -> Proxmox | None:
    if not (given := draft.config.proxmox):
        return None
    alike = {name: value for name, value in (*given, *given.vm) if name in Proxmox.model_fields}
    tags = sorted({tag.lower() for tag in given.vm.tags})  # as Proxmox returns them
    return Proxmox(**alike | {"tags": tags})


def vm(draft: Draft, own: VmConfig | None) -> Vm | None:
    """A node's settings, where they differ from those of `proxmox.vm`."""
    if not (own and draft.config.proxmox):
        return None
    usual = draft.config.proxmox.vm
    merged = usual.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})
    return None if _vm(merged) == _vm(usual) else _vm(merged)


def _vm(given: VmConfig) -> Vm:
    return Vm(**dict(given) | {"tags": sorted({tag.lower() for tag in given.tags})})


def region(draft: Draft) -> str:
    return (draft.config.proxmox and draft.config.proxmox.region) or draft.name
