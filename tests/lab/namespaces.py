"""Runs a command in network, mount and PID namespaces of its own."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.lab import network, tools

# On the lab's private /run, so that no inherited variable can pass for it.
MARKER = Path("/run/kubewright-lab")
# For what Pulumi's plugins never remove: their sockets, and the Kubernetes provider's copy of the kubeconfig.
SCRATCH = Path("/run/tmp")

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

# The operator's own clusters, daemons and accounts.
FOREIGN = ("DOCKER_", "KUBECONFIG", "TALOSCONFIG", "PROXMOX_", "LIBVIRT_", "SSH_AUTH_SOCK", "PULUMI_")

MOUNTS = """
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/lock /run/cgroup
# /sys/class/net shows the network of whoever mounted it, and a new /sys comes without the cgroups.
mount --rbind /sys/fs/cgroup /run/cgroup
mount -t sysfs sysfs /sys
mount --no-mtab --move /run/cgroup /sys/fs/cgroup
rmdir /run/cgroup
"""


def require_lab():
    if not MARKER.exists():
        raise RuntimeError(
            "This test starts daemons or Pulumi, so it runs only in the lab's own network: "
            "use `make test` or `python -m tests.lab pytest ...`."
        )


def run(command):
    """Returns the command's exit status. By then the kernel has ended every process that it left."""
    env = _environment()
    libc = ctypes.CDLL(None, use_errno=True)
    uid, gid = os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | (CLONE_NEWUSER if uid else 0)):
        sys.exit(f"The lab cannot make its namespaces ({os.strerror(ctypes.get_errno())}). Run it as root.")
    if uid:
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")):
            Path("/proc/self", name).write_text(text)
    # The terminal sends Ctrl-C to the command itself. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    if first := os.fork():
        return _supervise(first)
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    _furnish()
    try:
        child = subprocess.Popen(command, env=env)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    return _supervise(child.pid)


def _environment():
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(FOREIGN) and not name.lower().endswith("_proxy")
    }
    env = kept | tools.environment()
    env["PATH"] += ":/usr/sbin:/sbin"
    env["DOCKER_HOST"] = "unix:///run/docker.sock"
    # Lets a script outside the checkout import tests.lab.
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    return env


def _furnish():
    if subprocess.run(["sh", "-ec", MOUNTS], check=False).returncode:
        sys.exit("The lab cannot mount its own /proc, /run and /sys. Run it as root.")
    network.configure()
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    SCRATCH.mkdir()
    MARKER.touch()


def _supervise(child):
    """Passes on requests to stop, and reaps orphans as a namespace's first process must."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: os.kill(child, received))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
