"""The VMs and containers of a Proxmox cluster, and whose they are."""

import re
from dataclasses import dataclass

from kubewright.model.identity import Mark
from kubewright.model.plan import Node, Plan
from kubewright.operations.machines.proxmox.api import OFFLINE, Api, NotFound, ProxmoxError
from kubewright.operations.machines.proxmox.hardware import Config, mark_of
from kubewright.operations.reporting.progress import NotYet

UNCHECKED_VARIABLE = "KUBEWRIGHT_UNCHECKED_VMS"  # ids whose deeds pass unasked


@dataclass(frozen=True)
class Guest:
    """A row of the cluster's index. The host, pool and tags are exact; the rest lags by up to ten seconds."""

    id: int
    kind: str  # qemu or lxc
    host: str
    name: str  # empty while it is new, or its host is offline
    status: str
    memory: int
    pool: str | None = None  # hidden without Pool.Audit
    tags: frozenset[str] = frozenset()

    @property
    def path(self) -> str:
        return f"/nodes/{self.host}/{self.kind}/{self.id}"

    def __str__(self) -> str:
        kind = "VM" if self.kind == "qemu" else "container"
        return f"{kind} {self.id} ({self.name or 'unnamed'}, on {self.host})"


def index(api: Api) -> dict[int, Guest]:
    return {
        row["vmid"]: Guest(
            row["vmid"],
            row["type"],
            row["node"],
            row.get("name", ""),
            row.get("status", ""),
            row.get("maxmem", 0),
            row.get("pool"),
            frozenset(re.findall(r"[^;, ]+", row.get("tags", "").lower())),
        )
        for row in api.get("/cluster/resources", type="vm")
    }


def sees_all(api: Api) -> bool:
    """The index leaves out what a token may not see."""
    return bool(api.privileges("/vms").get("VM.Audit"))


def require_online(api: Api, guest: Guest) -> None:
    """Without a call to its host, which may be lost."""
    if guest.status == "unknown" and not any(
        row["node"] == guest.host and row["status"] == "online" for row in api.get("/nodes")
    ):
        raise ProxmoxError(f"its host {guest.host} is offline", OFFLINE)


def config_of(api: Api, guest: Guest) -> Config | None:
    """The config that it runs with, or None if it has gone since it was listed."""
    try:
        return dict(api.get(f"{guest.path}/config", current=1))
    except NotFound:
        return None


def is_running(api: Api, guest: Guest) -> bool:
    return bool(api.get(f"{guest.path}/status/current")["status"] == "running")


def is_hibernated(config: Config) -> bool:
    """The one lock that does not pass by itself. It allows a start and a deletion, and no edit."""
    return config.get("lock") == "suspended"


def require_unlocked(guest: Guest, config: Config) -> None:
    if "lock" in config and not is_hibernated(config):
        raise NotYet(
            f"{guest} is locked ({config['lock']}); if no task is running, run `qm unlock {guest.id}` on {guest.host}"
        )


def owned(guest: Guest, config: Config, cluster_id: str) -> Mark | None:
    mark = mark_of(guest.id, config)
    return mark if mark and mark.cluster_id == cluster_id else None


def taken(guest: Guest, plan: Plan, node: Node) -> ProxmoxError:
    return ProxmoxError(
        f"{node.name}: its VM id is taken by {guest}, which is not this node of this cluster",
        f"set {plan.key(node, 'firstVmId')} to what is free, or remove that guest yourself",
    )


def usurped(api: Api, guest: Guest, node: str, ours: Mark | None = None) -> ProxmoxError:
    """The provider knows a VM by its id alone. It forgets one that the token cannot see."""
    if ours:
        return ProxmoxError(
            f"{node}: its VM has gone, and {guest} has the id now, as another machine of this cluster ({ours})",
            f"if that one may be deleted, or `pulumi preview` deletes no VM for {node}, run again with "
            f"{UNCHECKED_VARIABLE}={guest.id}",
        )
    user = api.token_id.partition("!")[0]
    return ProxmoxError(
        f"{node}: its VM has gone, and {guest} has the id now; Pulumi would take that guest for the node",
        f"hide the guest with `pveum acl modify /vms/{guest.id} --users {user} --roles NoAccess`, and run again "
        "with --refresh; for `up`, also mark the node `absent`",
    )
