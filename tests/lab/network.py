"""The lab's own network: the kernel settings that it relies on, and what has been left in it."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

SYSCTL = Path("/proc/sys/net")
# A new namespace inherits some of these from the machine. A Docker that finds forwarding off sets FORWARD to DROP,
# which cuts every other bridge.
SETTINGS = {
    "ipv4/ip_forward": 1,
    "ipv4/conf/*/forwarding": 1,
    "ipv4/conf/*/rp_filter": 0,
    "ipv4/conf/*/arp_filter": 0,
    "ipv4/conf/*/arp_ignore": 0,
    "ipv4/conf/*/arp_announce": 0,
    "ipv4/conf/*/proxy_arp": 0,
    "ipv4/conf/*/route_localnet": 0,
    "ipv4/conf/*/promote_secondaries": 1,
    "ipv6/conf/*/disable_ipv6": 0,
    "ipv6/conf/*/forwarding": 1,
    "bridge/bridge-nf-call-ip*tables": 1,  # absent until br_netfilter is loaded, and then 1
}
WATCHED = ("ipv4/ip_*", "ipv[46]/conf/all/*", "ipv[46]/conf/default/*", "bridge/*")
FIREWALLS = ("iptables", "ip6tables")

_daemons = 0


def configure():
    """For the namespace of the calling process, which must be a new one."""
    for pattern, value in SETTINGS.items():
        for path in SYSCTL.glob(pattern):
            path.write_text(str(value))


def settings():
    found = {}
    for path in (path for pattern in WATCHED for path in SYSCTL.glob(pattern)):
        with suppress(OSError):  # stable_secret cannot be read until it is set
            found[str(path.relative_to(SYSCTL))] = path.read_text().strip()
    return found


def contents():
    """A line for each link, address, route, named namespace, and firewall rule, chain or policy."""
    lines = {f"link {path.name}" for path in Path("/sys/class/net").iterdir()}
    lines |= {f"namespace {path.name}" for path in Path("/run/netns").glob("*")}
    lines |= {"address " + " ".join(line.split()[1:4]) for line in _lines("ip", "-oneline", "address")}
    lines |= {f"route {line}" for family in ("-4", "-6") for line in _lines("ip", family, "route")}
    for program in FIREWALLS:
        for line in _lines(f"{program}-save"):
            if line.startswith("-") or (line.startswith(":") and line.split()[1] != "ACCEPT"):
                lines.add(f"{program} {line.rpartition(' [')[0] if line.startswith(':') else line}")
    return lines


def watch():
    """Returns a function that lists what differs from now."""
    earlier, values = contents(), settings()

    def differences():
        changed = {name: value for name, value in settings().items() if values.get(name, value) != value}
        return sorted(contents() ^ earlier) + [f"sysctl {name} = {value}" for name, value in changed.items()]

    return differences


@contextmanager
def firewall():
    """For a daemon that leaves its chains. A libvirtd makes them only once, so they stay until the last one stops."""
    global _daemons
    _daemons += 1
    try:
        yield
    finally:
        _daemons -= 1
        if not _daemons:
            _empty_firewall()


def _empty_firewall():
    for program in FIREWALLS:
        kept = []
        for line in _lines(f"{program}-save"):
            if line.startswith(("*", "COMMIT")):
                kept.append(line)
            elif line.startswith(":") and line.split()[1] != "-":
                kept.append(f"{line.split()[0]} ACCEPT [0:0]")
        subprocess.run([f"{program}-restore"], input="\n".join([*kept, ""]), text=True, check=True)


def _lines(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
