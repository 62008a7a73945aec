"""What can change on a running Linux machine, each as a script that is run again whenever its text has changed."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from shlex import join, quote

from kubewright.model import cloud_site
from kubewright.model.cloud_shell import RECORDS, begin
from kubewright.model.identity import Identity, public_line
from kubewright.model.plan import Node, Plan
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, interface_of, lines
from kubewright.operations.reporting.findings import Pending

LATER = 75  # a script's exit code for "the machine is not ready for this yet"
NETPLAN = "/etc/netplan/50-cloud-init.yaml"
MOUNT_MARK = "Description=Kubewright data disk"
# One word for each record, and a word of base64 after `netplan:` and after each `mount:`.
APPLIED = f"""\
[ ! -e {NETPLAN} ] || echo "netplan:$(base64 -w0 {NETPLAN})"
for file in {UNITS}/*.mount; do
  if grep -qs '^{MOUNT_MARK} ' "$file"; then echo "mount:$(base64 -w0 "$file")"; fi
done
cat {RECORDS}/*"""


def files(applied: list[str], kind: str) -> list[str]:
    words = (word.removeprefix(f"{kind}:") for word in applied if word.startswith(f"{kind}:"))
    return [base64.b64decode(word).decode(errors="replace") for word in words]


@dataclass(frozen=True)
class Setting:
    name: str  # the file on the node that records it
    reason: str
    script: str
    guard: str = ""  # fails where a machine that is in use must not get it

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.script.encode()).hexdigest()[:16]

    @property
    def forget(self) -> str:
        return f"rm -f {RECORDS}/{self.name}"

    def is_moot(self, applied: list[str]) -> bool:
        return False

    def needs_drain(self, applied: list[str]) -> bool:
        """Whether it takes away something that the node's pods may be using."""
        return False


@dataclass(frozen=True)
class Removable(Setting):
    """Unless it is `wanted`, its script undoes it, and only a node that has had it needs that. The name is one word."""

    wanted: bool = True

    @property
    def digest(self) -> str:
        return f"{self.name}_{super().digest}"

    @property
    def forget(self) -> str:
        return begin(self.name)

    def is_recorded(self, applied: list[str]) -> bool:
        return any(word.startswith(f"{self.name}_") for word in applied)

    def is_moot(self, applied: list[str]) -> bool:
        return not self.wanted and not self.is_recorded(applied)


def outstanding(settings: Iterable[Setting], applied: str) -> list[Setting]:
    """`applied` is what the command APPLIED printed."""
    words = applied.split()
    return [setting for setting in settings if setting.digest not in words and not setting.is_moot(words)]


def gentle(settings: Iterable[Setting], applied: str) -> list[Setting]:
    return [setting for setting in outstanding(settings, applied) if not setting.needs_drain(applied.split())]


def pending(settings: Iterable[Setting], applied: str) -> Pending:
    due = outstanding(settings, applied)
    live = gentle(due, applied)
    return Pending(reasons(live), reasons(setting for setting in due if setting not in live))


def reasons(settings: Iterable[Setting]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(setting.reason for setting in settings))


def apply(settings: Iterable[Setting], patient: bool) -> str:
    """Run and record each setting. If `patient`, one that asks for LATER stays outstanding and is no failure."""
    parts = [
        f"mkdir -p {RECORDS}",
        f"chmod 700 {RECORDS}",  # a script may hold a password, which its digest would let anyone guess at
        f"in_use=$(cat {RECORDS}/mounts 2>/dev/null || true)",  # a VM has this from its first round of settings on
    ]
    for setting in settings:
        record = f"{RECORDS}/{setting.name}"
        parts += [
            f'if [ -n "$in_use" ]; then\n{setting.guard}\nfi' if setting.guard and patient else "",
            setting.forget,
            # In a condition, `set -e` would be off for the whole of the script.
            f"set +e\n(\nset -e\n{setting.script}\n)\ncode=$?\nset -e",
            f"if [ $code = 0 ]; then echo {setting.digest} >{record}",
            f"elif [ $code != {LATER if patient else 0} ]; then exit $code; fi",
        ]
    return lines(*parts)


def site(plan: Plan) -> list[Setting]:
    parts = cloud_site.parts(plan)
    return [Removable(it.name, it.reason, lines(it.script, it.check), wanted=it.wanted) for it in parts]


def hostname(node: Node) -> Setting:
    script = f"""\
name={quote(node.name)}
current=$(uname -n)
if [ "${{current%%.*}}" != "$name" ]; then
  hostnamectl set-hostname "$name" || echo "$name" >/proc/sys/kernel/hostname ||
    {{ echo "the hostname is $current, and cannot be set to $name" >&2; exit 1; }}
fi"""
    return Setting("hostname", "hostname", script)


def authorized_keys(plan: Plan, node: Node, identity: Identity) -> Setting:
    """Keys that someone added by hand stay. cloud-init gave its default user the same keys as root."""
    wanted = [*plan.ssh_keys, *plan.cloud_config(node).get("ssh_authorized_keys", [])]
    own = public_line(identity.ssh_key)
    text = "".join(f"{str(key).strip()}\n" for key in wanted if str(key).strip())
    script = f"""\
own={quote(own)} wanted={quote(text)} earlier={STATE}/authorized-keys
touch $earlier
for home in ~root /home/*; do
  file=$home/.ssh/authorized_keys
  grep -qsF "$own" "$file" || continue
  kept=$(grep -F "$own" "$file"; printf %s "$wanted" | cat - $earlier | grep -vxFf - "$file" | grep -vF "$own" || true)
  # As the folder's owner, who could otherwise aim root's write elsewhere with a link.
  printf '%s\\n%s' "$kept" "$wanted" | setpriv --reuid "$(stat -c %u "$home")" --regid "$(stat -c %g "$home")" \\
    --clear-groups sh -c 'umask 077; cat >"$1.new" && sync "$1.new" && mv "$1.new" "$1"' sh "$file"
done
printf %s "$wanted" >$earlier"""
    return Setting("ssh-keys", "SSH keys", script)


def name_servers(plan: Plan, node: Node) -> Setting:
    """Never restarts the network, which would drop the VIP and the routes to pods."""
    servers, domain = plan.network.dns, plan.network.domain or ""
    drop_in = f"[Network]\nDNS=\nDNS={' '.join(servers)}\nDomains=\nDomains={domain}\n"
    plain = "".join(f"nameserver {server}\n" for server in servers) + (f"search {domain}\n" if domain else "")
    script = f"""\
card=$({interface_of(node.address)})
link=/run/systemd/netif/links/$(cat "/sys/class/net/$card/ifindex")
file=$(sed -n 's/^NETWORK_FILE=//p' "$link" 2>/dev/null || true)
if [ -n "$file" ] && systemctl -q is-active systemd-resolved; then
  folder=/etc/systemd/network/${{file##*/}}.d
  mkdir -p "$folder"
  printf %s {quote(drop_in)} >"$folder/kubewright.conf"
  resolvectl dns "$card" {join(servers)}
  resolvectl domain "$card" {quote(domain)}
elif [ ! -L /etc/resolv.conf ]; then
  printf %s {quote(plain)} >/etc/resolv.conf
elif [ "$(sed -n 's/^nameserver *//p' /etc/resolv.conf | xargs)" != {quote(" ".join(servers))} ]; then
  echo "note: a program other than systemd-resolved manages /etc/resolv.conf, so network.dns was not applied"
fi"""
    return Setting("dns", "DNS servers", script)
