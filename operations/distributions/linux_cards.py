"""A VM's extra network cards, each known by its MAC address.

They are in the netplan file that cloud-init wrote at the first boot and never touches again. A running machine gets
its addresses from `ip`, because reloading the network would drop the VIP and the routes to pods.
"""

from dataclasses import dataclass
from ipaddress import ip_interface
from shlex import join, quote

import yaml

from kubewright.model import cloud_init
from kubewright.model.plan import Nic, Node, Plan
from kubewright.operations.distributions.linux_scripts import lines, write
from kubewright.operations.distributions.linux_settings import LATER, NETPLAN, Removable, files

# A bridge, bond or VLAN on top of a card has its MAC address, but no device.
_FIND = """\
named() {
  for link in /sys/class/net/*; do
    if [ -e "$link/device" ] && [ "$(cat "$link/address")" = "$1" ]; then echo "${link##*/}"; return; fi
  done
}
addresses() { ip -o address show dev "$1" scope global | while read -r _ _ _ address _; do echo "$address"; done; }"""

# address MAC ADDRESS MTU. An address that the old file lacks is someone else's.
_ADDRESS = f"""\
address() {{
  for _ in $(seq 20); do
    udevadm settle --timeout=10 || true  # a card that is up cannot get its name
    card=$(named "$1")
    [ -z "$card" ] || break
    sleep 0.25
  done
  [ -n "$card" ] || {{ echo "note: no card with the MAC address $1 is attached yet"; later=1; return; }}
  if [ ! -e {NETPLAN} ]; then
    [ -z "$2" ] || addresses "$card" | grep -qxF "$2" || {{
      echo "nics: without netplan in the image only a new machine gets $2; raise the node's generation" >&2
      exit 1
    }}
    return
  fi
  for old in $(addresses "$card"); do
    if [ "$old" != "$2" ] && grep -qwF "$old" {NETPLAN}; then ip address del "$old" dev "$card"; fi
  done
  ip link set dev "$card" ${{3:+mtu $3}} up
  [ -z "$2" ] || ip address replace "$2" dev "$card"
}}"""


@dataclass(frozen=True)
class Cards(Removable):
    cards: tuple[object, ...] = ()

    def is_moot(self, applied: list[str]) -> bool:
        """While the machine has the cards of its first boot."""
        return not self.is_recorded(applied) and _extra(*files(applied, "netplan")) == self.cards

    def needs_drain(self, applied: list[str]) -> bool:
        return any(card not in self.cards for card in _extra(*files(applied, "netplan")))


def _extra(netplan: str = "") -> tuple[object, ...]:
    """Its cards but the first, whatever cloud-init added to them. Ours have locally administered addresses."""
    try:
        cards = yaml.safe_load(netplan)["network"]["ethernets"].items()
        found = [
            (it["match"]["macaddress"], it.get("addresses"), it.get("mtu")) for name, it in cards if name != "eth0"
        ]
        return tuple(sorted((card for card in found if card[0][:3] == "02:"), key=str))
    except (yaml.YAMLError, AttributeError, LookupError, TypeError):
        return ()  # there is no such file, or it is the user's own


def _call(nic: Nic) -> str:
    address = str(ip_interface(nic.address)) if nic.address else ""
    return join(["address", nic.mac.lower(), address, str(nic.mtu or "")])


def setting(plan: Plan, node: Node) -> Cards:
    if "network.mtu" in plan.backend_spec.effects:  # the first card tells it, and here it would outlast an edit
        plan = plan.model_copy(update={"network": plan.network.model_copy(update={"mtu": None})})
    text = yaml.safe_dump({"network": yaml.safe_load(cloud_init.network_config(plan, node))})
    complaint = quote("netplan refuses the cards' settings")
    script = lines(
        _FIND,
        _ADDRESS,
        "later=",
        *map(_call, node.nics),
        f"if [ -e {NETPLAN} ]; then",
        write(NETPLAN, text, "600"),
        f"sync {NETPLAN}",
        f"netplan generate || {{ echo {complaint} >&2; exit 1; }}",
        "fi",
        f'[ -z "$later" ] || exit {LATER}',
    )
    return Cards("cards", "network cards", script, cards=_extra(text))
