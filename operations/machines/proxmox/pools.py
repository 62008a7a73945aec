"""Resource pools. One is made when a VM needs it, and never deleted: it may hold grants and others' guests."""

from collections.abc import Collection

from kubewright.model.dropped import of_kind
from kubewright.operations.machines.proxmox.api import Api, ProxmoxError
from kubewright.operations.machines.proxmox.guests import Guest


def difference(guest: Guest, wanted: str | None, dropped: Collection[str]) -> list[str]:
    due = guest.pool != wanted if wanted else guest.pool in of_kind("pool", dropped)
    return [f"resource pool {guest.pool or 'none'} -> {wanted or 'none'}"] if due else []


def provide(api: Api, pool: str) -> None:
    def exists() -> bool:
        return any(row["poolid"] == pool for row in api.get("/pools"))

    if not exists():
        try:
            api.call("POST", "/pools", {"poolid": pool})
        except ProxmoxError:
            if not exists():  # else another node was quicker
                raise


def move(api: Api, guest: Guest, wanted: str | None) -> None:
    if wanted:
        provide(api, wanted)
    how = {"poolid": wanted, "allow-move": 1} if wanted else {"poolid": guest.pool, "delete": 1}
    api.call("PUT", "/pools", {"vms": guest.id, **how})
