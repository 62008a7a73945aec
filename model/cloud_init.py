"""First-boot data: just enough for the steps to reach a machine. All later settings come through the steps."""

from typing import Any

import yaml

from kubewright.model import cloud_site
from kubewright.model.identity import Identity, private_file, public_line
from kubewright.model.plan import Node, Plan


def meta_data(node: Node) -> str:
    return yaml.safe_dump({"instance-id": f"{node.name}-{node.birth}", "local-hostname": node.name})


def user_data(plan: Plan, node: Node, identity: Identity) -> str:
    """Secret, for the host key in it, and different at each call."""
    if plan.distribution_spec.own_os:
        return "#cloud-config\n"  # Talos takes this for "no config", and waits in maintenance mode
    host_key, given = identity.host_key(node), plan.cloud_config(node)
    own: dict[str, Any] = {
        "hostname": node.name,
        "disable_root": False,
        "ssh_pwauth": False,
        "ssh_keys": {"ed25519_private": private_file(host_key), "ed25519_public": public_line(host_key)},
        "ssh_authorized_keys": [
            public_line(identity.ssh_key),
            *plan.ssh_keys,
            *given.get("ssh_authorized_keys", []),
        ],
    }
    return "#cloud-config\n" + yaml.safe_dump(with_site(plan, given) | own)


def with_site(plan: Plan, config: dict[str, Any]) -> dict[str, Any]:
    """The user's packages and commands may need the site's proxy and CAs, before any step can reach the machine."""
    commands, own = cloud_site.boot_commands(plan), config.get("bootcmd") or []
    return config | {"bootcmd": commands + (own if isinstance(own, list) else [own])} if commands else config


def network_config(plan: Plan, node: Node) -> str:
    network = plan.network
    first: dict[str, Any] = {
        "match": {"macaddress": node.mac.lower()},
        "addresses": [f"{node.address}/{network.prefix}"],
        "gateway4": network.gateway,
        "nameservers": {"addresses": list(network.dns), "search": [network.domain] if network.domain else []},
    }
    if node.address6:
        first["addresses"].append(f"{node.address6}/{network.prefix6}")
    if network.gateway6:
        first["gateway6"] = network.gateway6
    if network.mtu:
        first["mtu"] = network.mtu
    cards = {"eth0": first}
    for number, nic in enumerate(node.nics, 1):
        card: dict[str, Any] = {"match": {"macaddress": nic.mac.lower()}}
        if nic.address:
            card["addresses"] = [nic.address]
        else:
            card["optional"] = True  # or each boot waits two minutes for it to come online
        if nic.mtu:
            card["mtu"] = nic.mtu
        cards[f"eth{number}"] = card
    return yaml.safe_dump({"version": 2, "ethernets": cards})
