"""What Proxmox would refuse only once a VM is down: a config with which it cannot start, or its deletion."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node, Plan
from kubewright.operations.machines.proxmox.api import Api
from kubewright.operations.machines.proxmox.differences import Change
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.hardware import Config, cards, options
from kubewright.operations.reporting.findings import Finding

Bridges = Mapping[str, Mapping[str, Any]]
_ETHERNET = 1500


def bridges_of(api: Api, host: str) -> Bridges:
    return {row["iface"]: row for row in api.get(f"/nodes/{host}/network", type="any_bridge")}


def of_cards(
    plan: Plan, host: str, nodes: Sequence[Node], bridges: Bridges, configs: Callable[[], list[Config]], starting: bool
) -> Iterator[Finding]:
    """`configs` gives those of the nodes' VMs, and `starting` says whether any of them is about to start."""
    wanted = {
        (card.bridge, card.mtu or 0, plan.key(node, "nics") if number else "network.mtu")
        for node in nodes
        for number, card in enumerate(cards(plan, node))
    }
    for name, mtu, key in sorted(wanted):
        if name not in bridges:
            yield Finding(
                f"{host} has no bridge {name} that the token may use",
                f"set network.bridge to one that it has ({', '.join(sorted(bridges)) or 'none'}), or create it",
            )
            continue
        # The API gives a bridge's setting, not its MTU. Without one it may follow its port, and a VNet its zone.
        listed = bridges[name].get("mtu")
        if mtu <= (most := int(listed or _ETHERNET)) or (not listed and bridges[name].get("type") == "vnet"):
            continue
        used = [options(value) for config in configs() for slot, value in config.items() if slot.startswith("net")]
        in_use = any(card.get("bridge") == name and int(card.get("mtu", 0)) >= mtu for card in used)
        if listed or not in_use:
            yield Finding(
                f"{key}: {mtu} is more than the {most} of {name} on {host}, and Proxmox starts no VM with such an MTU",
                f"lower it, or set the MTU of {name} itself in the host's network settings",
                blocking=starting or not in_use,
            )


def of_cpu_type(api: Api, plan: Plan, host: str, nodes: Sequence[Node]) -> Iterator[Finding]:
    """Whether the host's CPU can run a known type shows only at the start."""
    # A custom one is listed only to a token with more privileges than it needs to use one.
    kinds = {kind: node for node in nodes if not (kind := plan.vm(node).cpu_type).startswith("custom-")}
    known = [row["name"] for row in api.get(f"/nodes/{host}/capabilities/qemu/cpu")] if kinds else []
    for kind, node in kinds.items():
        if kind not in known:
            key = "proxmox.vm.cpuType" if kind == api.settings.cpu_type else plan.key(node, "vm.cpuType")
            similar = ", ".join(get_close_matches(kind, known)) or "host"
            yield Finding(f"{key}: {host} knows no {kind}", f"use one that it has, such as {similar}")


def of_removals(guest: Guest, config: Config, changes: Sequence[Change]) -> Iterator[Finding]:
    if int(config.get("protection", 0)) and any(change.removes_disk for change in changes):
        fix = f"run `qm set {guest.id} --protection 0` on {guest.host}"
        yield Finding(f"{guest} is protected, so it can lose no disk", fix)
    if "parent" in config and any(change.destroy for change in changes):
        yield Finding(f"{guest} has snapshots, which keep its disks from being deleted", "delete them in Proxmox")


def of_hand_edits(guest: Guest, node: Node, config: Config) -> Iterator[Finding]:
    for key, most, what in (("balloon", node.memory_mib, "memory"), ("vcpus", node.cpu, "cpu")):
        if int(config.get(key, 0)) > most:
            yield Finding(
                f"{guest} has `{key}` set to {config[key]}, which is more than its new `{what}`",
                f"run `qm set {guest.id} --delete {key}` on {guest.host}",
            )


def of_protection(guest: Guest, config: Config, deleting: bool) -> Iterator[Finding]:
    claims = any(key.startswith("scsi") and "-pvc-" in str(value) for key, value in config.items())
    if int(config.get("protection", 0)) and (deleting or claims):
        effect = "it cannot be deleted" if deleting else "the CSI driver cannot detach its volumes in a drain"
        yield Finding(f"{guest} is protected, so {effect}", f"run `qm set {guest.id} --protection 0` on {guest.host}")


def refuse(node: str, found: Iterable[Finding]) -> None:
    if lines := [f"{node}: {finding}" for finding in found]:
        raise KubewrightError("\n".join(lines))
