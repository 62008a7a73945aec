"""What Docker's firewall does to this machine's other bridges.

A Docker that has to turn IPv4 forwarding on also sets the policy of FORWARD to DROP. With br_netfilter, which it
loads, that chain also judges frames that only cross a bridge, so VMs on one lose each other and the LAN.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from kubewright.tools.setup.errors import SetupError
from kubewright.tools.setup.process import run

_LINKS = Path("/sys/class/net")
# These get rules of their own from Docker or libvirt.
_MANAGED = re.compile(r"docker0|docker_gwbridge|br-[0-9a-f]{12}|virbr\d+")


def _bridges() -> list[str]:
    return sorted(name for path in _LINKS.glob("*/bridge") if not _MANAGED.fullmatch(name := path.parent.name))


def _is(value: str, setting: str) -> bool:
    path = Path("/proc/sys/net", setting)
    return path.exists() and path.read_text().strip() == value


def _fix(bridges: Sequence[str]) -> str:
    rules = " and ".join(f"`sudo iptables -I FORWARD -i {name} -o {name} -j ACCEPT`" for name in bridges)
    return f"run {rules}, now and at each boot (docs/setup.md has a lasting way)"


def foreseen() -> tuple[str, str] | None:
    """The harm that starting Docker would do now, and the fix."""
    if (bridges := _bridges()) and _is("0", "ipv4/ip_forward"):
        names = ", ".join(bridges)
        return f"starting Docker sets the firewall's FORWARD policy to DROP, which cuts off VMs on {names}", _fix(
            bridges
        )
    return None


def found() -> tuple[str, str] | None:
    """The harm that a Docker has done since this machine booted, and the fix."""
    bridges = _bridges()
    if not (bridges and (_LINKS / "docker0").exists() and _is("1", "bridge/bridge-nf-call-iptables")):
        return None
    try:
        rules = run([shutil.which("iptables") or "/usr/sbin/iptables", "--wait", "--list-rules"]).splitlines()
    except SetupError:
        return (
            f"Docker may have cut off VMs on {', '.join(bridges)}, and only root can read the firewall",
            f"if `sudo iptables -S FORWARD` shows the policy DROP, {_fix(bridges)}",
        )
    if "-P FORWARD DROP" in rules and (cut := [name for name in bridges if not _accepted(name, rules)]):
        return (
            f"the firewall's FORWARD policy is DROP, as Docker sets it, which cuts off VMs on {', '.join(cut)}",
            _fix(cut),
        )
    return None


def _accepted(bridge: str, rules: Sequence[str]) -> bool:
    name = re.escape(bridge)
    whole = (
        rf"-A (FORWARD|DOCKER-USER|LIBVIRT_FWX)( -i {name})?( -o {name})?( -m physdev --physdev-is-bridged)? -j ACCEPT"
    )
    return any(re.fullmatch(whole, rule) for rule in rules)
