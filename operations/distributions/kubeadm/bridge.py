"""`cni: bridge`: the reference plugins on each node, and plain routes between nodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

from kubewright.model.plan import Plan
from kubewright.operations.distributions.kubeadm import layout
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, disable, enable, lines, write
from kubewright.operations.distributions.linux_settings import Setting

_UNIT = "kubewright-routes.service"
_SCRIPT = f"{STATE}/routes.sh"
_CONFIG = "/etc/cni/net.d/10-kubewright.conflist"
_LEASES = "/run/kubewright-ipam"  # in /run, because no pod outlives a restart to give its address back
_PROTOCOL = 107  # marks our routes; iproute2 has no name for it

_SERVICE = f"""\
[Unit]
Description=Routes to other nodes' pods
After=network-online.target systemd-networkd.service
PartOf=systemd-networkd.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
Environment=PATH={layout.PATH}
ExecStart=/bin/sh -e {_SCRIPT}
Restart=on-failure
RestartSec=1
"""

REMOVE = lines(
    disable(_UNIT),
    f"rm -rf {_CONFIG} {_LEASES} {STATE}/applied/bridge",
    "ip link delete cni0 2>/dev/null || true",
    *(f"ip -{family} route flush proto {_PROTOCOL} 2>/dev/null || true" for family in (4, 6)),
)


@dataclass(frozen=True)
class Site:
    """One node's part of the pod network."""

    ranges: tuple[str, ...]
    addresses: tuple[str, ...]


def sites(plan: Plan, nodes: Mapping[str, Any]) -> dict[str, Site]:
    """From Node objects. Their text ends up in scripts, so each value is parsed."""
    found = {}
    for name, node in sorted(nodes.items()):
        reported = node.get("status", {}).get("addresses", [])
        addresses = [entry["address"] for entry in reported if entry["type"] == "InternalIP"]
        if planned := plan.node(name):
            addresses = [planned.address, *([planned.address6] if planned.address6 else [])]
        if ranges := node["spec"].get("podCIDRs"):
            found[name] = Site(
                tuple(str(ip_network(cidr)) for cidr in ranges),
                tuple(str(ip_address(address.partition("%")[0])) for address in addresses),
            )
    return found


def conflist(plan: Plan, site: Site, plugin: str) -> str:
    routes = [{"dst": "::/0" if ":" in cidr else "0.0.0.0/0"} for cidr in site.ranges]
    ranges = [[{"subnet": cidr}] for cidr in site.ranges]
    first: dict[str, Any] = {
        "type": plugin,
        "mtu": plan.network.mtu or 1500,
        "ipam": {"type": "host-local", "dataDir": _LEASES, "ranges": ranges, "routes": routes},
    }
    if plugin == "bridge":
        first |= {"bridge": "cni0", "isGateway": True, "hairpinMode": True, "forceAddress": True}
    plugins = [first, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return json.dumps({"cniVersion": "1.0.0", "name": "kubewright", "plugins": plugins}, indent=2) + "\n"


def routes(plan: Plan, name: str, everyone: Mapping[str, Site]) -> str:
    """Never removes a route or rule that is still wanted, so running it again drops no packet."""
    parts = []
    for pods, services in zip(plan.network.pods, plan.network.services, strict=True):
        family = ip_network(pods).version
        wanted = {
            cidr: address
            for other, site in everyone.items()
            for cidr in site.ranges
            for address in site.addresses
            if other != name and ip_network(cidr).version == ip_address(address).version == family
        }
        iptables = f"{'ip6tables' if family == 6 else 'iptables'} -w"
        rules = (
            f"POSTROUTING -t nat -s {pods} ! -d {pods} -m comment --comment kubewright -j MASQUERADE",
            # A pod that calls a Service before kube-proxy is ready would otherwise hang on that connection for 30 s.
            f"FORWARD -d {services} -m comment --comment kubewright -j REJECT",
        )
        parts += [
            f"ip -{family} route show proto {_PROTOCOL} | while read -r range _; do",
            f'  case " {" ".join(wanted)} " in *" $range "*) ;; *) ip route delete "$range" proto {_PROTOCOL} ;; esac',
            "done",
            *(f"ip route replace {cidr} via {address} proto {_PROTOCOL}" for cidr, address in wanted.items()),
            *(f"{iptables} -C {rule} 2>/dev/null || {iptables} -A {rule}" for rule in rules),
        ]
    return lines(*parts) + "\n"


def setting(plan: Plan, name: str, everyone: Mapping[str, Site]) -> Setting:
    script = lines(
        write(_SCRIPT, routes(plan, name, everyone)),
        f"sh -e {_SCRIPT}",
        # Without br_netfilter, a Service's answer between two pods on one bridge would bypass kube-proxy's NAT.
        "if [ -e /proc/sys/net/bridge/bridge-nf-call-iptables ]; then",
        write(_CONFIG, conflist(plan, everyone[name], "bridge")),
        "else",
        write(_CONFIG, conflist(plan, everyone[name], "ptp")),
        "fi",
        write(f"{UNITS}/{_UNIT}", _SERVICE),
        enable(_UNIT),
        f"systemctl -q is-active {_UNIT} || {{ systemctl daemon-reload; systemctl start --no-block {_UNIT}; }}",
    )
    return Setting("bridge", "routes to pods", script)
