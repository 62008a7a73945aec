"""Getting a lost host's machines out of the state with no call to that host.

The engine deletes a resource through its provider, which connects as soon as it is configured, and a state migration
can neither drop a resource nor retain it. So the lost host's provider is pointed at a host that is left, where the
volumes are found to be gone already. A missing domain would be an error, so each is marked to go with its boot disk.
"""

from typing import Any

from pulumi.resource import StateMigrationArgs, StateMigrationResult

from kubewright.model.plan import Plan


def provider_name(plan: Plan, host: str) -> str:
    return f"{plan.name}-{host}"


def boot_name(node: str) -> str:
    return f"{node}-boot"


def _name(urn: str) -> str:
    return urn.rpartition("::")[2]


def forget_domains(plan: Plan, args: StateMigrationArgs) -> StateMigrationResult | None:
    providers = {provider_name(plan, host) for host in plan.lost_hosts}
    lost = [each for each in args.old_state if _name(each.get("provider", "").rpartition("::")[0]) in providers]
    volumes = {_name(each["urn"]): each["urn"] for each in lost if each["type"].endswith(":Volume")}
    marked: dict[str, Any] = {
        each["urn"]: each | {"deletedWith": boot}
        for each in lost
        if each["type"].endswith(":Domain")
        and (boot := volumes.get(boot_name(_name(each["urn"])))) not in (None, each.get("deletedWith"))
    }
    return StateMigrationResult([marked.get(each["urn"], each) for each in args.old_state]) if marked else None
