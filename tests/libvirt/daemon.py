"""A real libvirtd that sees only its own files."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from tests.lab import Daemon, network, require_lab

# The lab has no cgroups of its own, and no security module.
QEMU_CONF = """
user = "root"
group = "root"
security_driver = "none"
remember_owner = 0
cgroup_controllers = []
namespaces = []
"""

START = """
for place in etc var/lib var/log var/cache; do mount --bind "$1/$place" "/$place/libvirt"; done
mkdir -p /run/libvirt
mount --bind "$2" /run/libvirt
virtlogd --pid-file /run/libvirt/virtlogd.pid &
exec libvirtd --pid-file /run/libvirt/libvirtd.pid
"""


class Libvirtd:
    """Several can run side by side, as the hosts of one cluster. They share the lab's network."""

    def __init__(self, folder):
        require_lab()
        self.folder = Path(folder)
        for place in ("etc", "var/lib/images", "var/log/qemu", "var/cache"):
            (self.folder / place).mkdir(parents=True)
        (self.folder / "etc/qemu.conf").write_text(QEMU_CONF)
        (self.folder / "etc/libvirtd.conf").write_text('auth_unix_rw = "none"\nauth_unix_ro = "none"\n')
        self._sockets = Path(tempfile.mkdtemp(dir="/run", prefix="libvirt-"))  # a socket's path must be short
        self.socket = self._sockets / "libvirt-sock"
        self.uri = f"qemu+unix:///system?socket={self.socket}"
        self.pool_folder = self.folder / "var/lib/images/kubewright"
        command = ["unshare", "--mount", "sh", "-ec", START, "sh", self.folder, self._sockets]
        self._firewall = ExitStack()
        self._firewall.enter_context(network.firewall())
        self._daemon = Daemon(command, self.folder / "libvirtd.log", env=os.environ | {"HOME": str(self.folder)})
        self._daemon.wait_until(lambda: self.socket.exists() and self.virsh("uri", check=False), "libvirtd to answer")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.clear()
        finally:
            self._daemon.kill()
            self._firewall.close()
            shutil.rmtree(self._sockets, ignore_errors=True)

    def virsh(self, *words, stdin=None, check=True):
        command = ["virsh", "--quiet", "--connect", self.uri, *map(str, words)]
        done = subprocess.run(command, input=stdin or "", capture_output=True, text=True, check=False)
        assert not (check and done.returncode), f"virsh {words}: {done.stderr}"
        return done.stdout.strip()

    def xml(self, *words):
        return ElementTree.fromstring(self.virsh(*words))

    def domains(self):
        return sorted(self.virsh("list", "--all", "--name").split())

    def networks(self):
        return self.virsh("net-list", "--all", "--name").split()

    def volumes(self):
        return sorted(path.name for path in self.pool_folder.glob("*"))

    def clear(self):
        """QEMU and dnsmasq outlive libvirtd, and bridges outlive both."""
        for kind, names in (("", self.domains()), ("net-", self.networks())):
            for name in names:
                self.virsh(f"{kind}destroy", name, check=False)
                self.virsh(f"{kind}undefine", name, check=False)
        for pool in self.virsh("pool-list", "--all", "--name").split():
            self.virsh("pool-destroy", pool, check=False)
            self.virsh("pool-undefine", pool, check=False)
        shutil.rmtree(self.pool_folder, ignore_errors=True)

    def define(self, name, description="", devices=""):
        """A small domain that is not started."""
        xml = f"""<domain type="qemu"><name>{name}</name><description>{description}</description>
            <memory unit="MiB">512</memory><os><type arch="x86_64">hvm</type></os>
            <devices>{devices}</devices></domain>"""
        self.virsh("define", "/dev/stdin", stdin=xml)
