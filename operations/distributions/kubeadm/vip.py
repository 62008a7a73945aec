"""The API's floating address, which keepalived keeps on a control plane whose API server is ready."""

from ipaddress import IPv4Address

from kubewright.model.plan import API_PORT, Node, Plan
from kubewright.operations.distributions.kubeadm import layout
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, disable, enable, interface_of, lines, write
from kubewright.operations.distributions.linux_settings import Setting

UNIT = "kubewright-vip.service"
# While this file exists the node holds the address with no API server, which `kubeadm init` needs.
FOUNDING = "/run/kubewright-founding"
_FOLDER = f"{STATE}/vip"
RECORD = f"{STATE}/applied/vip"

# Without its record, the next `up` starts the service again if this one is killed before it does.
STOP = f"rm -f {RECORD}\nsystemctl stop {UNIT} || ! systemctl -q is-active {UNIT}"
REMOVE = lines(disable(UNIT), f"rm -f {RECORD} {FOUNDING}")

_SERVICE = f"""\
[Unit]
Description=Kubernetes API address
After=network-online.target kubelet.service
StartLimitIntervalSec=0

[Service]
Environment=PATH={layout.PATH}
RuntimeDirectory=kubewright-vip
ExecStart=/bin/sh -e {_FOLDER}/start.sh
Restart=always
RestartSec=1
"""


def channel(vip: str) -> tuple[str, int]:
    """A multicast group and a router id that no other VIP within 25,000 addresses has.

    The groups are unassigned link-local ones: switches flood them, and routers' own VRRP on 224.0.0.18 stays apart.
    """
    block, router = divmod(int(IPv4Address(vip)), 255)
    return f"224.0.0.{151 + block % 100}", router + 1


def config(vip: str, node: Node) -> str:
    group, router = channel(vip)
    # Unequal priorities keep two survivors from taking over at once; nopreempt keeps a returning one from doing so.
    # The address is a /32 so that the node's own traffic never comes from it.
    return f"""\
global_defs {{
  vrrp_version 3
  vrrp_mcast_group4 {group}
  vrrp_priority -10
  vrrp_garp_master_refresh 30
  script_user root
  enable_script_security
}}
vrrp_script ready {{
  script {_FOLDER}/ready.sh
  interval 1
  timeout 4
  fall 3
  rise 1
  init_fail
}}
vrrp_instance api {{
  state BACKUP
  nopreempt
  interface @CARD@
  mcast_src_ip {node.address}
  virtual_router_id {router}
  priority {250 - int(IPv4Address(node.address)) % 16 * 10}
  advert_int 0.4
  virtual_ipaddress {{
    {vip}/32
  }}
  track_script {{
    ready
  }}
}}
"""


def readiness(node: Node) -> str:
    """A command that succeeds while the node's own API server is ready."""
    url = f"https://{node.address}:{API_PORT}/readyz"
    return f"curl -fs -o /dev/null -m 3 --noproxy '*' --cacert {layout.PKI}/ca.crt {url}"


def settings(plan: Plan, node: Node) -> list[Setting]:
    if not (plan.network.vip and node.is_control_plane):
        return []
    # With nobody to take the address over, letting go of it would only turn a slow API into a missing one.
    check = f"[ -e {FOUNDING} ] || exec {readiness(node)}" if len(plan.control_planes) > 1 else "exit 0"
    # Run by its own name: keepalived silently drops a check whose program is a link, as /bin/sh is.
    script = write(f"{_FOLDER}/ready.sh", f"#!/bin/sh\n{check}\n", "755")
    return [Setting("vip-check", "the API address's check", script), _service(plan.network.vip, node)]


def _service(vip: str, node: Node) -> Setting:
    run = "/run/kubewright-vip"
    # A card's name can change with the machine's devices, so it is looked up at each start.
    start = f"""\
card=$({interface_of(node.address)})
[ -n "$card" ]
ip address delete {vip}/32 dev "$card" 2>/dev/null || true
sed "s/@CARD@/$card/" {_FOLDER}/keepalived.conf >{run}/keepalived.conf
exec keepalived --dont-fork --vrrp -f {run}/keepalived.conf -p {run}/main.pid -r {run}/vrrp.pid
"""
    script = lines(
        write(f"{_FOLDER}/keepalived.conf", config(vip, node)),
        write(f"{_FOLDER}/start.sh", start),
        write(f"{UNITS}/{UNIT}", _SERVICE),
        enable(UNIT),
        "systemctl daemon-reload",
        f"systemctl restart {UNIT}",
    )
    return Setting("vip", "the API address's service", script)
