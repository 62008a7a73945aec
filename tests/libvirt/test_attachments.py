"""Disks, cards and devices that come and go, on a real libvirtd and without Pulumi. The guests boot nothing."""

import pytest

from kubewright.model.errors import KubewrightError
from kubewright.operations.machines.libvirt import hardware, names
from tests.libvirt.stacks import IDENTITY, config, define_as_the_provider_would, hypervisor

NODE = "lab-work-1"
DEVICE, OTHER_DEVICE = "0000:0a:00.1", "0000:0b:00.0"


class Machine:
    """A node, with the Plans that its edits give."""

    def __init__(self, host, image, tmp_path, **pool):
        self.host, self.image, self.libvirt = host, image, None
        self.edit(**pool)
        define_as_the_provider_would(host, self.libvirt, tmp_path)

    def edit(self, **pool):
        sections = config(self.host.uri, self.image, **pool)
        sections["network"]["bridge"] = "br0"
        self.libvirt = hypervisor(sections, self.libvirt and self.libvirt.plan)
        (self.node,) = self.libvirt.plan.nodes

    def make_volumes(self):
        for disk in self.node.disks:
            if (name := names.data_volume(IDENTITY.mark(self.node), disk)) not in self.host.volumes():
                self.host.virsh("vol-create-as", "kubewright", name, "1G", "--format", "qcow2")

    def pending(self):
        found = self.libvirt.pending(self.node)
        return found.live, found.disruptive

    def restart(self):
        self.host.virsh("destroy", NODE)  # it has nothing that would notice the power button
        self.libvirt.restart(self.node)

    def parts(self, *flags):
        domain = self.host.xml("dumpxml", NODE, *flags)
        serials = [each.text for each in domain.iterfind("devices/disk/serial") if each.text != names.SEED_SERIAL]
        return sorted(serials), sorted(each.get("bridge") for each in domain.iterfind("devices/interface/source"))


def disks(*wanted):
    return {name: {"size": "1Gi"} for name in wanted}


def test_disks_and_cards_are_plugged_in_once_and_leave_with_a_restart(host, image, tmp_path, bridges):
    machine = Machine(host, image, tmp_path)
    machine.edit(disks=disks("a"))
    machine.libvirt.start(machine.node)  # as for a stopped machine, before the provider has made the volume
    host.virsh("vol-create-as", "kubewright", "mine.raw", "1M")
    mine = host.virsh("vol-path", "mine.raw", "kubewright")
    host.virsh("attach-disk", NODE, mine, "vdb", "--serial", "mine", "--persistent")
    host.virsh("attach-interface", NODE, "bridge", "br0", "--model=virtio", "--mac=02:00:00:00:00:01", "--persistent")
    running = host.virsh("domid", NODE)

    machine.edit(disks=disks("a", "b"), nics=[{"bridge": "br1"}])
    machine.make_volumes()
    assert machine.pending() == (("new disk a", "new disk b"), ("new card on br1",))  # the spare ports are used up
    for _ in range(2):
        machine.libvirt.update(machine.node)
    assert machine.parts() == machine.parts("--inactive") == (["a", "b", "mine"], ["br0", "br0"])
    assert host.virsh("domid", NODE) == running
    machine.restart()

    machine.edit(disks=disks("a", "b"), nics=[{"bridge": "br1"}, {"bridge": "br2", "mtu": 1400}])
    assert machine.pending() == (("new card on br2",), ())
    machine.libvirt.update(machine.node)
    assert machine.pending() == ((), ())
    first, second = (nic.mac.lower() for nic in machine.node.nics)

    machine.edit(disks=disks("b"), nics=[{"bridge": "br2"}])
    gone = ("removing the disk a", f"removing the card {first}", f"bridge, VLAN or MTU of the card {second}")
    machine.libvirt.update(machine.node)
    assert machine.pending() == ((), gone)
    machine.restart()
    assert machine.pending() == ((), ())
    assert machine.parts() == machine.parts("--inactive") == (["b", "mine"], ["br0", "br0", "br2"])


def test_only_devices_that_the_stack_gave_are_taken_away(host, image, tmp_path):
    """A test host has no IOMMU, so each start fails once the definition is written."""
    machine = Machine(host, image, tmp_path, devices=[{"address": DEVICE}])
    domain = host.virsh("dumpxml", NODE).replace(hardware.ALIAS, "ua-")  # an earlier release set no alias of ours
    host.virsh("define", "/dev/stdin", stdin=domain)
    by_hand = '<hostdev mode="subsystem" type="pci"><source><address bus="12" slot="0"/></source></hostdev>'
    host.virsh("attach-device", NODE, "/dev/stdin", "--config", stdin=by_hand)
    assert machine.pending() == ((), ("powered off",))

    machine.edit(devices=[{"address": OTHER_DEVICE}])
    assert machine.pending() == ((), ("powered off", f"removing the device {DEVICE}", f"new device {OTHER_DEVICE}"))
    machine.libvirt.stop(machine.node)
    with pytest.raises(KubewrightError, match="power on"):
        machine.libvirt.restart(machine.node)
    assert sorted(hardware.devices_of(host.xml("dumpxml", NODE))) == [OTHER_DEVICE, "0000:0c:00.0"]
