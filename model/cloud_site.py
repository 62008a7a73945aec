"""The site's CAs, proxy and time servers on a Linux machine. Each script first takes away what it wrote before."""

import hashlib
import re
from collections.abc import Iterator
from ipaddress import IPv4Network, ip_network
from shlex import quote
from typing import NamedTuple

from kubewright.model.cloud_shell import RECORDS, begin, lines, write
from kubewright.model.plan import Plan

_BEGIN, _END, _OFF = "# Kubewright begins", "# Kubewright ends", "#kubewright# "
_APT, _APT_DIRECT = "/etc/apt/apt.conf.d/90kubewright-proxy", "/etc/apt/kubewright-direct"
_PROFILE = "/etc/profile.d/kubewright-proxy.sh"
_DNF = "/etc/dnf/dnf.conf"
_TIMESYNCD = "/etc/systemd/timesyncd.conf.d/90-kubewright.conf"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Part(NamedTuple):
    name: str
    reason: str
    wanted: bool
    script: str
    check: str = ""  # waits to see it work, which a first boot cannot


def parts(plan: Plan) -> list[Part]:
    """The clock first: a certificate is valid only for a time."""
    site = plan.site
    return [
        Part("ntp", "time servers", bool(site.ntp), _time(site.ntp), _SYNCHRONIZED if site.ntp else ""),
        Part("cas", "trusted CAs", bool(site.trusted_cas), _trust(site.trusted_cas)),
        Part("proxy", "proxy", bool(site.proxy), _proxy(plan)),
    ]


def boot_commands(plan: Plan) -> list[str]:
    """For cloud-init's `bootcmd`, which comes before its packages. It runs at each boot, and must undo no edit."""
    return [
        lines(f"[ -e {RECORDS}/{it.name} ] || (", "set -e", f"mkdir -p {RECORDS}", begin(it.name), it.script, ")")
        for it in parts(plan)
        if it.wanted
    ]


def proxy_exports(plan: Plan) -> str:
    """For a script that downloads. Not for kubeadm, which copies these into the control plane's pods."""
    if not plan.site.proxy:
        return ""
    url = plan.site.proxy.url
    values = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(plan.no_proxy)}
    return lines(*(f'export {name}={quote(value)}\nexport {name.upper()}="${name}"' for name, value in values.items()))


def _block(file: str, text: str) -> str:
    """Our lines at the end of someone else's file. `file` is shell."""
    added = f"\n{_BEGIN}\n{text}\n{_END}\n"
    return lines(
        f"sed -i '/^{_BEGIN}$/,/^{_END}$/d' {file}",
        f'[ -z "$(tail -c 1 {file})" ] || echo >>{file}\nprintf %s {quote(added[1:])} >>{file}' if text else "",
    )


def _trust(bundles: tuple[str, ...]) -> str:
    # Debian's tool takes one certificate a file, and overlooks new content under an old name.
    files = {
        f"kubewright-{hashlib.sha256(each.encode()).hexdigest()[:12]}.crt": f"{each}\n"
        for bundle in bundles
        for each in _CERTIFICATE.findall(bundle)
    }
    return lines(
        """\
if command -v update-ca-trust >/dev/null; then
  folder=/etc/pki/ca-trust/source/anchors update=update-ca-trust
elif command -v update-ca-certificates >/dev/null && [ -e /etc/ca-certificates.conf ]; then
  folder=/usr/local/share/ca-certificates update='update-ca-certificates --fresh'
else""",
        '  echo "cluster.trustedCAs: the image lacks the package ca-certificates; add it, or remove the key" >&2'
        if files
        else "",
        f"  exit {int(bool(files))}",
        "fi",
        "mkdir -p $folder\nrm -f $folder/kubewright-*.crt",
        *(f"printf %s {quote(text)} >$folder/{name}\nchmod 644 $folder/{name}" for name, text in files.items()),
        "$update",
    )


def _host_patterns(entry: str) -> Iterator[str]:
    """An entry of no_proxy as shell patterns."""
    try:
        network = ip_network(entry, strict=False)
    except ValueError:
        name = quote(entry.lstrip("*."))
        yield from ("*",) if entry == "*" else (name, f"*.{name}")
        return
    if not isinstance(network, IPv4Network):
        yield from [quote(f"[{network[0]}]")] if network.num_addresses == 1 else ()
        return
    octets = max(-(-network.prefixlen // 8), 1)
    for subnet in network.subnets(new_prefix=octets * 8):
        yield ".".join([*str(subnet[0]).split(".")[:octets], *["[0-9]*"] * (4 - octets)])


def _proxy(plan: Plan) -> str:
    """Not in /etc/environment: every SSH session would have it, the steps' too."""
    if not plan.site.proxy:
        return lines(f"rm -f {_APT} {_APT_DIRECT} {_PROFILE}", f"if [ -e {_DNF} ]; then", _block(_DNF, ""), "fi")
    url = plan.site.proxy.url
    mode = "600" if "@" in url else "644"
    # apt's own exceptions are single hosts. It asks this program about each, and takes silence for "use the proxy".
    patterns = "|".join(pattern for entry in plan.no_proxy for pattern in _host_patterns(entry))
    direct = lines(
        "#!/bin/sh",
        "host=${1#*://}; host=${host%%/*}; host=${host##*@}",
        "case $host in *]) ;; *) host=${host%:*} ;; esac",
        f"case $host in {patterns}) echo DIRECT ;; esac\n",
    )
    quoted = url.replace('"', "%22")
    apt = "".join(
        f'Acquire::{scheme}::Proxy "{quoted}";\nAcquire::{scheme}::Proxy-Auto-Detect "{_APT_DIRECT}";\n'
        for scheme in ("http", "https")
    )
    return lines(
        write(_PROFILE, proxy_exports(plan) + "\n", mode),
        "if [ -d /etc/apt/apt.conf.d ]; then",
        write(_APT_DIRECT, direct, "755"),
        write(_APT, apt, mode),
        "fi",
        f"if [ -e {_DNF} ]; then",
        f"chmod 600 {_DNF}" if mode == "600" else "",
        _block(_DNF, f"proxy={url}"),
        "fi",
    )


def _time(servers: tuple[str, ...]) -> str:
    """Only these servers, also where the image names a pool. Early in a boot, waiting for a unit would hang."""
    absent = "cluster.ntp: the image has neither chrony nor systemd-timesyncd; add one, or remove the key"
    return lines(
        "conf= unit= timesyncd=systemd/system/systemd-timesyncd.service",
        "for file in /etc/chrony.conf /etc/chrony/chrony.conf; do [ ! -e $file ] || conf=$file; done",
        'if [ -n "$conf" ] && command -v chronyd >/dev/null; then',
        "unit=chronyd",
        "[ $conf = /etc/chrony.conf ] || unit=chrony",
        _block("$conf", lines(*(f"server {server} iburst" for server in servers))),
        f"sed -i -E '/^{_BEGIN}$/,$!s/^(server|pool|sourcedir)\\s/{_OFF}&/' $conf"
        if servers
        else f"sed -i 's/^{_OFF}//' $conf",
        "elif [ -e /lib/$timesyncd ] || [ -e /etc/$timesyncd ]; then",
        "unit=systemd-timesyncd",
        write(_TIMESYNCD, f"[Time]\nNTP=\nNTP={' '.join(servers)}\nFallbackNTP=\n")
        if servers
        else f"rm -f {_TIMESYNCD}",
        f"else\necho {quote(absent)} >&2\nexit 1" if servers else "",
        "fi",
        '[ -z "$unit" ] || systemctl --no-block try-restart $unit',
    )


_SYNCHRONIZED = """\
systemctl -q is-enabled $unit || systemctl enable $unit
systemctl restart $unit
for attempt in $(seq 60); do
  case $unit in
    chrony*) ! chronyc waitsync 1 >/dev/null 2>&1 || exit 0 ;;
    *) [ ! -e /run/systemd/timesync/synchronized ] || exit 0 ;;  # systemd empties that folder at each stop
  esac
  sleep 1
done
echo "cluster.ntp: none of the servers told the time within a minute; check them, and that UDP port 123 is open" >&2
exit 1"""
