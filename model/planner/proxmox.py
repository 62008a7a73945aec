"""The Proxmox cluster, and each VM's settings."""

from collections.abc import Iterator
from typing import Any

from kubewright.model.config.proxmox import ProxmoxConfig, VmConfig
from kubewright.model.plan import Proxmox, Vm
from kubewright.model.plan.proxmox import is_on
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.words import some


def problems(draft: Draft) -> Iterator[str]:
    yield from attempt(_trust, draft)
    yield from attempt(_reachable, draft)


def _trust(draft: Draft) -> Iterator[str]:
    if (proxmox := draft.config.proxmox) and proxmox.insecure and proxmox.ca_file:
        yield "proxmox.insecure: true would leave caFile unused; remove one of the two"


def _reachable(draft: Draft) -> Iterator[str]:
    if (given := draft.config.proxmox) and not reaching(given):
        yield (
            f"proxmox.endpoint: {some(given.endpoint)} is on a host in proxmox.lostHosts; "
            "list the URLs of the other hosts too"
        )


def reaching(given: ProxmoxConfig) -> Proxmox | None:
    """Only the way to the API: no URL on a lost host, and those in maintenance last, as the CSI takes the first."""
    urls = [url for url in dict.fromkeys(given.endpoint) if not is_on(url, given.lost_hosts)]
    urls.sort(key=lambda url: is_on(url, given.maintenance))
    if not urls:
        return None
    return Proxmox(endpoint=urls[0], more_endpoints=tuple(urls[1:]), insecure=given.insecure, ca_file=given.ca_file)


def build(draft: Draft) -> Proxmox | None:
    if not (given := draft.config.proxmox) or not (way := reaching(given)):
        return None
    alike = {name: value for name, value in given if name in Proxmox.model_fields}
    return Proxmox(**alike | dict(_vm(given.vm)) | way.model_dump(exclude_unset=True))


def vm(draft: Draft, own: VmConfig | None) -> Vm | None:
    """A node's settings, where they differ from those of `proxmox.vm`."""
    if not (own and draft.config.proxmox):
        return None
    usual = draft.config.proxmox.vm
    return None if (merged := _vm(usual, own)) == _vm(usual) else merged


def _vm(*levels: VmConfig) -> Vm:
    """The last has the last word."""
    found: dict[str, Any] = {}
    for level in levels:
        found |= {name: getattr(level, name) for name in level.model_fields_set - {"disk"}}
        found |= {f"disk_{name}": getattr(level.disk, name) for name in level.disk.model_fields_set}
    return Vm(**found | {"tags": sorted({tag.lower() for tag in found.get("tags", ())})})  # as Proxmox returns them


def region(draft: Draft) -> str:
    return (draft.config.proxmox and draft.config.proxmox.region) or draft.name
