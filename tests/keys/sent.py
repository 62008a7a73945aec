"""What the product sends to a stack that exists. Each function takes the Job that made the stack, and the next one.

None reads the change list or first-boot data: those say what should happen, also where nothing does.
"""

import base64
import re
from types import SimpleNamespace
from unittest.mock import Mock, patch
from xml.etree import ElementTree

from kubewright.operations.addons.render import render_addon
from kubewright.operations.clients.ssh import Result
from kubewright.operations.distributions import distribution_for
from kubewright.operations.distributions.kubeadm import host, layout
from kubewright.operations.distributions.talos import machine_config
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.machines.docker import engine
from kubewright.operations.machines.libvirt import hardware as domain_parts
from kubewright.operations.machines.libvirt import names
from kubewright.operations.machines.proxmox import differences, hardware, pools
from kubewright.operations.machines.proxmox.guests import Guest
from kubewright.operations.machines.proxmox.vms import Vm
from kubewright.operations.reporting.findings import Pending
from kubewright.operations.steps.labels import label_patch
from tests.keys import declared

NODE = "lab-work-1"  # every level of the cascade applies to it
# A controller with no roster yet, and a job that never ends.
_SLURM = {"show node": f"NodeName={NODE}\n   State=ALLOCATED\n", "squeue": "1|ann|stuck\n"}


def anything(old, new):
    system = talos if old.plan.node(NODE).talos else linux
    machine = {"proxmox": proxmox, "libvirt": libvirt, "docker": docker}[new.plan.backend]
    return any(sends(old, new) for sends in (marks, labels, machine, system, releases))


def marks(old, new):
    """Pulumi makes, replaces or deletes a machine."""
    return {old.identity.mark(node) for node in old.plan.nodes} != {new.identity.mark(node) for node in new.plan.nodes}


def labels(old, new):
    def patched(was):
        blank = {"metadata": {"resourceVersion": "1"}, "spec": {}}
        return label_patch(new.plan.node(was.name), label_patch(was, blank) or blank)

    return new.plan.has_kubernetes and any(map(patched, old.plan.nodes))


def proxmox(old, new):
    was, node, dropped = old.plan.node(NODE), new.plan.node(NODE), new.run.dropped.get(NODE, ())
    volume = f"{was.datastore}:vm-{was.vm_id}-disk"
    config = {"net0": f"virtio={was.mac}", hardware.BOOT_SLOT: f"{volume},size={was.disk_gib}G"}
    for slot, disk in zip(hardware.DATA_SLOTS, was.disks, strict=False):
        config[slot] = f"{volume},serial={disk.name},size={disk.size_gib}G"
    config |= {change.key: change.value for change in differences.changes(old.plan, was, config)}
    vm = Vm(Guest(was.vm_id, "qemu", was.host, NODE, "running", 0, old.plan.vm(was).pool), config, config)
    hypervisor = hypervisor_for(new)
    hypervisor._vms.read = lambda node: vm
    other_pool = pools.difference(vm.guest, new.plan.vm(node).pool, dropped)
    return differences.changes(new.plan, node, config, dropped) or other_pool or hypervisor.misplaced(node)


def libvirt(old, new):
    was = old.plan.node(NODE)
    mark, rates = old.identity.mark(was), domain_parts.rates(was.bandwidth)
    sizes = {"": was.disk_gib} | {disk.name: disk.size_gib for disk in was.disks}
    volumes = {"": names.boot_volume(mark)} | {disk.name: names.data_volume(mark, disk) for disk in was.disks}
    card = '<interface><bandwidth><inbound average="{}"/><outbound average="{}"/></bandwidth></interface>'
    domain = ElementTree.fromstring(
        f'<domain type="kvm" id="1"><name>{NODE}</name><description>{mark}</description><vcpu>{was.cpu}</vcpu>'
        f"<memory>{was.memory_mib * 1024}</memory><devices>{card.format(*rates)}</devices></domain>"
    )
    devices = domain.find("devices")
    devices.extend([domain_parts.disk(f"/{volume}", name, name) for name, volume in volumes.items()])
    devices.extend([*map(domain_parts.card, was.nics), *map(domain_parts.pci_device, domain_parts.wanted_devices(was))])
    hypervisor = hypervisor_for(new)
    hypervisor.hosts[was.host] = SimpleNamespace(
        name=was.host,
        domain=lambda name: domain,
        xml=lambda *words: domain,
        state=lambda name: "running",
        virsh=lambda *words: f"Capacity: {sizes[words[-1]] << 30}",
    )
    return hypervisor.pending(new.plan.node(NODE)) != Pending()


def docker(old, new):
    was = old.plan.node(NODE)
    container = {
        "Id": "1",
        "Config": {"Labels": {engine.MARK_LABEL: str(old.identity.mark(was))}},
        "State": {"Running": True},
        "HostConfig": {"NanoCpus": was.cpu * 10**9, "Memory": was.memory_mib << 20},
    }
    with (
        patch("kubewright.operations.machines.docker.hypervisor.inspect", lambda *_: [container]),
        patch.object(engine, "host_cpus", lambda: 64),
    ):
        return hypervisor_for(new).pending(new.plan.node(NODE)) != Pending()


def talos(old, new):
    """The rollout applies whatever differs from the config that this source gives."""
    return machine_config.source(old.plan, old.plan.node(NODE)) != machine_config.source(new.plan, new.plan.node(NODE))


class Sshd:
    """A member that remembers which settings it was given, and keeps the scripts that would change it."""

    def __init__(self, version):
        self.version, self.applied, self.scripts = version, {}, []

    def run(self, node, stage, script, *_, **__):
        if stage == "asking Slurm":
            return Result(0, next((it for word, it in _SLURM.items() if word in script), ""), "")
        if stage != "inspection":
            self.scripts.append(script)
            found = re.findall(r"echo (\w+) >\S+/applied/([\w.-]+)", script)
            self.applied |= {(node.name, name): it for it, name in found}
            return Result(0, "", "")
        known = {
            "applied": "\n".join(it for (owner, _), it in self.applied.items() if owner == node.name),
            "versions": f"Kubernetes v{self.version}",
            "binaries": "\n".join(f"{name} /bin/{name} v{node.kubernetes_version}" for name in host.BINARIES),
            "containerd": f"config_path = {layout.MIRRORS}",
        }
        asked = re.findall(r"^printf '%s ' (\S+);", script, re.MULTILINE)
        return Result(0, "\n".join(f"{it} {base64.b64encode(known.get(it, '').encode()).decode()}" for it in asked), "")

    def roll(self, job):
        """As the rollout does: only what `pending` names is acted on."""
        distribution, node, self.scripts = distribution_for(job), job.plan.node(NODE), []
        distribution.ssh = self
        distribution._kube = Mock()
        distribution._kube.find.return_value = {
            "status": {"nodeInfo": {"kubeletVersion": f"v{node.kubernetes_version}"}}
        }
        pending = distribution.pending(node)
        if pending.live:
            distribution.update(node)
        if pending.disruptive:
            distribution.upgrade(node)
        if job.plan.slurm:
            distribution.settle([job.plan.control_planes[0], node])
        return self.scripts


def linux(old, new):
    machine = Sshd(old.plan.kubernetes_version)
    machine.roll(old)
    return machine.roll(new)


def releases(old, new):
    def rendered(plan):
        return {name: render_addon(plan, name) for name in plan.addons.releases()}

    return rendered(old.plan) != rendered(new.plan) or declared.releases(old) != declared.releases(new)
