"""What only a rebuild can change. A machine is replaced when the digest of these facts differs.

Changing how the digest is made would rebuild every node of every cluster. A new fact must be None by default.
"""

import hashlib
import json
from typing import Any

from kubewright.model.plan import Network, Node, Plan, Proxmox

_WORDS = {
    "address6": "IPv6 address",
    "prefix": "prefix length",
    "prefix6": "IPv6 prefix length",
    "gateway6": "IPv6 gateway",
    "vlan": "VLAN",
    "mtu": "MTU",
    "mac": "MAC address",
    "vm_id": "VM id",
    "disks": "data disks",
    "nics": "extra network cards",
    "bios": "BIOS",
    "machine": "machine type",
}


def facts(node: Node, network: Network, proxmox: Proxmox | None) -> dict[str, Any]:
    found = {
        "generation": node.generation,
        "role": node.role,
        "address": node.address,
        "address6": node.address6,
        "prefix": int(network.subnet.partition("/")[2]),
        "prefix6": int(network.subnet6.partition("/")[2]) if network.subnet6 else None,
        "gateway": network.gateway,
        "gateway6": network.gateway6,
        "bridge": network.bridge,
        "vlan": network.vlan,
        "mtu": None if proxmox else network.mtu,  # Proxmox changes a card in place
        "mac": node.mac,
        "vm_id": node.vm_id,
        "host": node.host,
        "datastore": node.datastore,
        "disks": {disk.name: disk.mount or "" for disk in node.disks} or None,
        "devices": [device.model_dump(exclude_none=True) for device in node.devices] or None,
        "nics": [nic.model_dump(exclude_none=True) for nic in node.nics] or None,
        "bios": proxmox.bios if proxmox else None,
        "machine": proxmox.machine if proxmox else None,
    }
    return {name: value for name, value in found.items() if value is not None}


def digest(node: Node, network: Network, proxmox: Proxmox | None) -> str:
    return hashlib.sha256(json.dumps(facts(node, network, proxmox), sort_keys=True).encode()).hexdigest()[:8]


def explain(was: Node, old_plan: Plan, node: Node, new_plan: Plan) -> str:
    """Why the node's digest differs, in words."""
    old, new = facts(was, old_plan.network, old_plan.proxmox), facts(node, new_plan.network, new_plan.proxmox)
    found = []
    for name in old | new:
        before, after, words = old.get(name, "none"), new.get(name, "none"), _WORDS.get(name, name)
        if before != after:
            found.append(f"{words} changed" if name in ("disks", "devices", "nics") else f"{words} {before} -> {after}")
    return ", ".join(found) or "network or VM settings changed while it was held"
