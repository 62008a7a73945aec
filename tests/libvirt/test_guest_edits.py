"""Disks, cards and the site's settings inside a Debian guest, applied in the rollout's order and without Pulumi."""

import socketserver
import struct
import threading
import time

import pytest

from kubewright.components.machines import libvirt_seeds
from kubewright.model.errors import NodeError
from kubewright.operations.distributions.bare import Bare
from kubewright.operations.distributions.base import Presence
from kubewright.operations.machines.libvirt import image_source, names
from kubewright.operations.machines.libvirt.pool import GIB, Pool
from tests.lab import wait_for
from tests.libvirt import vm_image
from tests.libvirt.stacks import IDENTITY, config, define_as_the_provider_would, hypervisor

pytestmark = pytest.mark.slow

GATEWAY = "192.0.2.254"
ADDRESSES = "ip -o -4 address show scope global | while read -r _ _ _ it _; do echo $it; done | sort"
MOUNTS = "findmnt -nro TARGET | grep ^/srv || true"


@pytest.fixture
def time_server(bridges):
    def answer(request, address, _):
        query, connection = request
        now = struct.pack("!Q", int((time.time() + 2_208_988_800) * 2**32))
        connection.sendto(bytes([0x24, 2, 6, 0xEC]) + bytes(12) + now + query[40:48] + now + now, address)

    with socketserver.UDPServer((GATEWAY, 123), answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


class Guest:
    def __init__(self, host):
        self.host, self.libvirt = host, None

    def edit(self, cluster=(), **pool):
        sections = config(self.host.uri, vm_image.disk(), **pool)
        sections["cluster"].update(cluster)
        sections["network"]["bridge"] = "br0"
        self.libvirt = hypervisor(sections, self.libvirt and self.libvirt.plan)
        self.linux, (self.node,) = Bare(self.libvirt.job), self.libvirt.plan.nodes
        self.pool, self.mark = Pool(self.libvirt.hosts["local"], "kubewright"), IDENTITY.mark(self.node)

    def create(self, folder):
        plan = self.libvirt.plan
        define_as_the_provider_would(self.host, self.libvirt, folder)
        base = self.pool.volume(image_source.volume_name(self.node.image))
        for name in (names.boot_volume(self.mark), names.seed_volume(self.mark)):
            self.pool.delete(name)
        self.pool.create(names.boot_volume(self.mark), 2 * GIB, "qcow2", (base.path, "qcow2"))
        self.pool.create(names.seed_volume(self.mark), 2**16, "raw")
        libvirt_seeds.fill(self.pool, plan, self.node, IDENTITY)
        self.make_volumes()
        self.libvirt.start(self.node)
        self.await_boot()

    def make_volumes(self):
        for name in {names.data_volume(self.mark, disk) for disk in self.node.disks} - set(self.host.volumes()):
            self.pool.create(name, GIB, "qcow2")

    def await_boot(self):
        wait_for(lambda: self.linux.probe(self.node) is Presence.MEMBER, "the guest to boot", timeout=900)

    def update(self):
        self.make_volumes()
        self.libvirt.update(self.node)
        self.linux.update(self.node)

    def run(self, script):
        return self.linux.ssh.run(self.node, "test", script).out.split()

    def pending(self):
        return self.libvirt.pending(self.node) or self.linux.pending(self.node)


def test_disks_and_cards_come_and_go_and_the_rest_keeps_its_data_and_addresses(host, time_server, tmp_path):
    site = {"ntp": [GATEWAY], "proxy": {"url": f"http://{GATEWAY}:3128"}}
    own = {"cloudInit": {"runcmd": ["grep -c 3128 /etc/apt/apt.conf.d/90kubewright-proxy >/root/first-boot"]}}
    old_disk, new_disk = ({name: {"size": "1Gi", "mount": f"/srv/{name}"}} for name in ("old", "new"))
    old_card = {"bridge": "br1", "firstAddress": "198.51.100.21/24"}
    new_card = {"bridge": "br2", "firstAddress": "203.0.113.21/24"}
    guest = Guest(host)
    guest.edit(site, disks=old_disk, nics=[old_card], **own)
    guest.create(tmp_path)
    assert "network cards" not in guest.linux.pending(guest.node).live
    guest.update()
    assert guest.run("cat /root/first-boot; ls /run/systemd/timesync") == ["2", "synchronized"]
    guest.run("mkdir /srv/new; touch /srv/new/hidden")

    guest.edit(disks=old_disk | new_disk, nics=[old_card, new_card], **own)
    assert guest.libvirt.pending(guest.node).disruptive == guest.linux.pending(guest.node).disruptive == ()
    with pytest.raises(NodeError, match="/srv/new holds files, which the disk would hide"):
        guest.update()
    guest.run("rm /srv/new/hidden")
    guest.update()
    assert guest.run(ADDRESSES) == ["192.0.2.21/24", "198.51.100.21/24", "203.0.113.21/24"]
    assert guest.run(f"{MOUNTS}; echo kept >/srv/new/file") == ["/srv/old", "/srv/new"]

    guest.edit(disks=new_disk, nics=[new_card], **own)
    assert guest.linux.pending(guest.node).live == ()  # nothing goes before the drain
    guest.linux.before_restart(guest.node)
    assert guest.run(MOUNTS) == ["/srv/new"]
    guest.libvirt.restart(guest.node)
    guest.await_boot()
    assert guest.run(f"{ADDRESSES}; cat /srv/new/file") == ["192.0.2.21/24", "203.0.113.21/24", "kept"]
    folders = "/etc/netplan /etc/apt /etc/profile.d /etc/systemd/system.control /etc/systemd/timesyncd.conf.d"
    assert guest.run(f"grep -rlE '198.51.100|/srv/old|3128|NTP=' {folders} || true") == []
    guest.update()
    assert not guest.pending()

    guest.linux.wipe_data(guest.node)
    guest.update()
    assert guest.run(f"{MOUNTS}; ls /srv/new") == ["/srv/new", "lost+found"]
