"""/pools. Doing anything a second time is an error."""

from tests.proxmox.double.server import route
from tests.proxmox.double.state import Refusal


def _members(pve, pool):
    return [
        {"id": f"{vm.kind}/{vm.id}", "type": vm.kind, "vmid": vm.id, "node": vm.host}
        for vm in pve.vms.values()
        if vm.pool == pool
    ]


@route("GET", "/pools", "poolid")
def index(pve, call):
    if pool := call.params.get("poolid"):
        call.need(f"/pool/{pool}", "Pool.Audit")
        if pool not in pve.pools:
            raise Refusal(f"pool '{pool}' does not exist")
        return [{"poolid": pool, "members": _members(pve, pool)}]
    return [{"poolid": pool} for pool in sorted(pve.pools) if call.may(f"/pool/{pool}", "Pool.Audit")]


@route("POST", "/pools", "poolid")
def create(pve, call):
    call.need(f"/pool/{call.params['poolid']}", "Pool.Allocate")
    if call.params["poolid"] in pve.pools:
        raise Refusal(f"create pool failed: pool '{call.params['poolid']}' already exists")
    pve.pools.add(call.params["poolid"])


@route("PUT", "/pools", "poolid|vms|delete|allow-move")
def update(pve, call):
    pool, vm = call.params["poolid"], pve.vms[int(call.params["vms"])]
    call.need(f"/pool/{pool}", "Pool.Allocate")
    call.need(f"/vms/{vm.id}", "Permissions.Modify", "VM.Allocate")
    if pool not in pve.pools:
        raise Refusal(f"update pools failed: pool '{pool}' does not exist")
    leaving = call.params.get("delete") == "1"
    if (vm.pool == pool) != leaving:
        raise Refusal(f"update pools failed: VM {vm.id} is {'not' if leaving else 'already'} a pool member")
    if vm.pool and not leaving:
        if call.params.get("allow-move") != "1":
            raise Refusal(f"update pools failed: VM {vm.id} belongs already to pool '{vm.pool}'")
        call.need(f"/pool/{vm.pool}", "Pool.Allocate")
    vm.pool = None if leaving else pool
