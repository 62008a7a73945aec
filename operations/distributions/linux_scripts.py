"""Pieces of POSIX shell that the scripts for Linux nodes are made of. Every value that goes in is quoted."""

import base64
from collections.abc import Mapping
from shlex import quote

from kubewright.model.cloud_shell import STATE as STATE
from kubewright.model.cloud_shell import lines as lines
from kubewright.model.cloud_shell import write as write
from kubewright.operations.clients.ssh import as_input

LOGS = "/var/log/kubewright"
LOCK = "/run/kubewright.lock"
# Writable also where /etc/systemd/system is not, as on NixOS. `systemctl enable` does not work here.
UNITS = "/etc/systemd/system.control"
# Installs $packages, if there are any.
APT_INSTALL = """\
if [ -n "$packages" ]; then
  command -v apt-get >/dev/null || {
    echo "the image has no apt-get to install$packages with; use Debian or Ubuntu, or an image that has them" >&2
    exit 1
  }
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  apt="apt-get -qy -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 -o Dpkg::Options::=--force-confold"
  # A new machine's own apt timers may hold the lists' lock, for which apt-get does not wait.
  for attempt in $(seq 12); do
    dpkg --configure -a || true
    if $apt update && $apt install --no-install-recommends $packages; then break; fi
    [ "$attempt" != 12 ]
    sleep 5
  done
fi"""


def enable(unit: str) -> str:
    wants = f"{UNITS}/multi-user.target.wants"
    return f"mkdir -p {wants}\nln -sf ../{unit} {wants}/{unit}"


def disable(unit: str) -> str:
    return f"rm -f {UNITS}/multi-user.target.wants/{unit}\nsystemctl stop {unit} 2>/dev/null || true"


def await_lock(timeout: float) -> str:
    """Wait for what an earlier run left running, and hold the lock until the script ends."""
    complaint = f"a command from an earlier run is still at work; its log is in {LOGS}"
    return f"exec 9>{LOCK}\nflock -w {timeout:.0f} 9 || {{ echo {quote(complaint)} >&2; exit 1; }}"


def detached(name: str, script: str, timeout: float) -> str:
    """Run `script` alone on the node, and to its end even if the SSH session dies. A failure prints its log's end."""
    log = f"{LOGS}/{name}.log"
    return lines(
        await_lock(timeout),
        f"[ -d {LOGS} ] || mkdir -m 700 {LOGS}",
        f"printf %s {quote(as_input(script))} | setsid -w sh -s >{log} 2>&1 ||",
        f"  {{ code=$?; tail -n 20 {log} >&2; exit $code; }}",
    )


def ask(questions: Mapping[str, str]) -> str:
    """A script that runs each command, failing or not, and prints what `answers` reads."""
    return lines(
        *(
            f"printf '%s ' {name}; {{ {command}\n}} 2>/dev/null | base64 -w0; echo"
            for name, command in questions.items()
        )
    )


def answers(output: str) -> dict[str, str]:
    pairs = (line.partition(" ") for line in output.splitlines())
    return {name: base64.b64decode(text).decode(errors="replace").strip() for name, _, text in pairs}


def interface_of(address: str) -> str:
    """A command that prints the name of the network card with this IPv4 address."""
    return f'ip -o -4 address show to {quote(address)}/32 | {{ read -r _ card _; echo "${{card%@*}}"; }}'
