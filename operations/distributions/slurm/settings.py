"""What a member gets, in the order in which it needs them, and how to see that one has come undone."""

import base64
from shlex import quote

from kubewright.model import slurm_conf
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.slurm_conf import Roster, section
from kubewright.operations.distributions.linux_scripts import STATE, UNITS, lines, write
from kubewright.operations.distributions.linux_settings import Setting
from kubewright.operations.distributions.slurm import accounts, folders
from kubewright.operations.distributions.slurm.software import daemon

MEMBER = f"{STATE}/slurm-member"
KEY = "/etc/munge/munge.key"
CONF = "/etc/slurm/slurm.conf"
WANTED = "/etc/systemd/system/multi-user.target.wants"
_GRES = "/etc/slurm/gres.conf"
_NO_DRIVER = "no driver shows all its GPUs; install one, or list what is no GPU under cluster.slurm.otherDevices"
_BEFORE_START = f"{STATE}/slurm-before-start"


def munge_key(identity: Identity) -> str:
    """In base64."""
    return base64.b64encode(identity.derive("munge", 128)).decode()


def for_member(plan: Plan, node: Node, roster: Roster, identity: Identity) -> list[Setting]:
    users = Setting("slurm-users", "Slurm's users", accounts.script(plan, node))
    return [_munge(identity), _surroundings(plan, node, roster), users, _daemon(plan, node, roster)]


def faults(plan: Plan, node: Node) -> str:
    """Prints a line for each: the name of the setting that mends it, and what is wrong."""
    name = daemon(node)
    checks = [
        ("systemctl -q is-active munge", "munge munge is not running"),
        (f"sha256sum --status -c {STATE}/munge.sum", "munge its munge key is not the cluster's"),
        (folders.has_shared(plan, node), "slurm-surroundings the shared folder is not there"),
        (f"! grep -qsx '# too few' {_GRES}", f"{name} {_NO_DRIVER}"),
        (f"systemctl -q is-active {name}", f"{name} {name} is not running"),
        (f"sha256sum --status -c {STATE}/slurm.sum", f"{name} slurm.conf was edited on the node"),
    ]
    return lines(*(f"{check} || echo {quote(fault)}" for check, fault in checks))


def answers(node: Node) -> str:
    """Succeeds once the node's own daemon does."""
    if node.is_control_plane:
        return f"timeout 25 scontrol ping | grep -qF ' at {node.name} is UP'"
    return "timeout 10 scontrol show slurmd >/dev/null"


def parses(conf: str) -> str:
    """Fails, in Slurm's own words, if the node's release cannot read this text. Every command reads the whole file."""
    return lines(
        "trial=$(mktemp -d)",
        f'printf %s {quote(conf)} >"$trial/slurm.conf"',
        'code=0; SLURM_CONF="$trial/slurm.conf" scontrol show hostlist a >/dev/null || code=$?',
        'rm -r "$trial"',
        "[ $code = 0 ]",
    )


def _enable(unit: str) -> str:
    """`systemctl enable` takes seconds for a unit that also has an init script."""
    return f"ln -sf /lib/systemd/system/{unit}.service {WANTED}/{unit}.service"


def _munge(identity: Identity) -> Setting:
    script = f"""\
(umask 077; printf %s {munge_key(identity)} | base64 -d >{KEY}.new)
chown munge: {KEY}.new
mv {KEY}.new {KEY}
(umask 077; sha256sum {KEY} >{STATE}/munge.sum)
{_enable("munge")}
systemctl restart munge"""
    return Setting("munge", "munge key", script)


def _gpus(count: int) -> str:
    """Slurm ignores a GPU unless it knows the device's file, which is there once the driver is."""
    if not count:
        return f"rm -f {_GRES}"
    return f"""\
! command -v nvidia-smi >/dev/null || nvidia-smi -L >/dev/null || true  # which makes the files
set -- /dev/nvidia[0-9]*
[ -e "$1" ] || set -- /dev/dri/renderD*
[ -e "$1" ] || set --
{{
  [ $# = 0 ] || printf 'Name=gpu File=%s\\n' "$@" | head -n {count}
  [ $# -ge {count} ] || echo '# too few'
}} >{_GRES}"""


def _surroundings(plan: Plan, node: Node, roster: Roster) -> Setting:
    """What a boot undoes, so the daemon's service runs it before each start."""
    names = "".join(f"{each.address} {each.name} # kubewright\n" for each in roster.hosts)
    # A daemon looks up the address that it listens on, and waits ten seconds where no name server answers.
    names += "0.0.0.0 any-address # kubewright\n"
    shared, own = folders.mount_shared(plan, node), roster.worker(node.name)
    if node.is_control_plane:
        # A backup has to start while the primary, which serves the shared folder, is down.
        rest = lines(folders.mount_state(plan), shared and f"( {shared} ) || true")
    else:
        rest = lines(shared, _gpus(own.size.gpus if own else 0))
    # In place, because a container's file is a mount.
    hosts = f"""others=$(grep -v ' # kubewright$' /etc/hosts || true)
printf '%s\\n%s' "$others" {quote(names)} >/etc/hosts"""
    script = lines(
        folders.prepare_shared(plan, node, roster),
        "mkdir -p /etc/slurm",
        write(_BEFORE_START, lines("set -eu", "export LC_ALL=C", hosts, rest, "")),
        f"sh {_BEFORE_START}",
        folders.has_shared(plan, node),
    )
    return Setting("slurm-surroundings", "Slurm's nodes and shared folder", script)


def _daemon(plan: Plan, node: Node, roster: Roster) -> Setting:
    """Jobs outlive the restart of either daemon. One that does not start with the new file gets the old one back."""
    name, conf = daemon(node), slurm_conf.render(plan, roster)
    unit = lines(
        "[Unit]\nStartLimitIntervalSec=0",
        f"RequiresMountsFor={section(plan).shared}" if folders.serves(plan, node) else "",
        f"[Service]\nExecStartPre=+/bin/sh {_BEFORE_START}\nRestart=on-failure\nRestartSec=5\n",
    )
    script = f"""\
# slurmctld looks these up as it starts: {" ".join(section(plan).users) if node.is_control_plane else ""}
{parses(conf)}
{write(f"{UNITS}/{name}.service.d/kubewright.conf", unit)}
{write("/etc/slurm/cgroup.conf", slurm_conf.cgroups(plan))}
{_enable(name)}
systemctl daemon-reload
[ ! -e {CONF} ] || cp -p {CONF} {CONF}.before
{write(CONF, conf)}
started() {{
  systemctl restart {name} || return
  until {answers(node)}; do systemctl -q is-active {name} && [ $((tries -= 1)) != 0 ] || return; sleep 0.2; done
}}
tries=60
if ! started; then
  journalctl -q --no-pager -o cat -n 12 -u {name}
  if [ -e {CONF}.before ]; then
    mv {CONF}.before {CONF}
    systemctl restart {name} || true
    echo "{name} does not start with the new slurm.conf, and has the old one back; check cluster.slurm"
  fi
  exit 1
fi
sha256sum {CONF} >{STATE}/slurm.sum"""
    return Setting(name, "slurm.conf", script)
