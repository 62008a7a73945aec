"""Read-only checks of a host against the Plan."""

import shutil
from collections.abc import Iterator, Sequence
from ipaddress import ip_interface

from kubewright.model.errors import FixableError, KubewrightError
from kubewright.model.identity import Mark
from kubewright.model.plan import Libvirt, Node, Plan
from kubewright.operations.machines import strangers
from kubewright.operations.machines.libvirt import hardware, image_source, images, names
from kubewright.operations.machines.libvirt.guest import mark_of
from kubewright.operations.machines.libvirt.host import Host, VirshError
from kubewright.operations.machines.libvirt.pool import FILE_POOLS, GIB, Pool
from kubewright.operations.reporting.findings import Finding

# The provider runs the last two, by these names.
PROGRAMS = {"virsh": "libvirt-clients", "mkisofs": "genisoimage", "xsltproc": "xsltproc"}


def missing_programs() -> list[Finding]:
    return [
        Finding(f"{program} is not on PATH", f"install it on this machine (on Debian: {package})")
        for program, package in PROGRAMS.items()
        if not shutil.which(program)
    ]


def as_finding(error: KubewrightError) -> Finding:
    if isinstance(error, FixableError):
        return Finding(error.problem, error.fix)
    return Finding(str(error), "correct that on the host")


def taken(host: Host, name: str, mark: Mark | None) -> Finding:
    """For a domain that has a node's name and is not this cluster's."""
    if strangers.is_namesake(mark, name):
        return strangers.namesake(f"{name} on {host.name}")
    return Finding(
        f"{host.name} has a machine named {name} that is not this cluster's",
        "remove it, or choose another cluster.name",
    )


class HostChecks:
    def __init__(self, host: Host, plan: Plan, settings: Libvirt, cluster_id: str, creating: Sequence[Node]) -> None:
        self.host, self.plan, self.settings, self.cluster_id = host, plan, settings, cluster_id
        self.nodes = [node for node in plan.nodes if node.host == host.name]
        self.creating = [node for node in creating if node.host == host.name]
        self.pool = Pool(host, settings.pool)

    def run(self) -> list[Finding]:
        findings: list[Finding] = []
        network = self._bridges if self.plan.network.bridge else self._nat
        for check in (self._virtualization, self._size, self._names, self._storage, self._devices, network):
            try:
                findings.extend(check())
            except VirshError as error:
                findings.append(as_finding(error))
            except KubewrightError as error:  # out of reach
                return [*findings, as_finding(error)]
        return findings

    def _virtualization(self) -> Iterator[Finding]:
        name, types, asked = self.host.name, self.host.domain_types, self.settings.virtualization
        if not types:
            yield Finding(f"{name} cannot run x86-64 guests", "install QEMU there (on Debian: qemu-system-x86)")
        elif asked == "kvm" and not self.host.has_kvm:
            yield Finding(
                f"libvirt.virtualization: {name} has no working KVM",
                "turn on virtualization in its firmware and load the kvm module, or set `auto`",
            )
        elif asked == "auto" and self.creating and not self.host.has_kvm:
            yield Finding(
                f"{name} has no KVM, so its machines are emulated and many times slower",
                "enable KVM there, or raise rollout.timeout",
                blocking=False,
            )

    def _size(self) -> Iterator[Finding]:
        cells = self.host.capabilities.findall("host/topology/cells/cell")
        memory = sum(int(cell.findtext("memory", "0")) for cell in cells) // 1024
        if not memory:
            return
        too_large = [node for node in self.nodes if node.memory_mib > memory]
        for node in too_large:
            yield Finding(
                f"{node.name} needs {node.memory_mib} MiB of memory, and {self.host.name} has {memory} MiB",
                f"lower {self.plan.key(node, 'memory')}",
            )
        if not too_large and (total := sum(node.memory_mib for node in self.nodes)) > memory:
            yield Finding(
                f"the nodes on {self.host.name} have {total} MiB of memory in all, and it has {memory} MiB",
                "under load it will swap or kill one, so use fewer or smaller nodes",
                blocking=False,
            )

    def _names(self) -> Iterator[Finding]:
        for domain in self.host.domains():
            name, mark = domain.findtext("name", ""), mark_of(domain)
            if mark and mark.cluster_id == self.cluster_id:
                continue
            for node in self.creating:
                if node.name == name:
                    yield taken(self.host, name, mark)
            if "id" in domain.attrib:
                for node in self.nodes:
                    for address in set(hardware.wanted_devices(node)) & set(hardware.devices_of(domain)):
                        yield Finding(f"{node.name}: the machine {name} holds the device {address}", "stop it")

    def _storage(self) -> Iterator[Finding]:
        if not self.creating:
            return
        if self.pool.exists() and (kind := self.pool.describe().get("type")) not in FILE_POOLS:
            yield Finding(
                f"libvirt.pool: {self.pool.name} on {self.host.name} is a {kind} pool, which cannot hold qcow2 files",
                "name a directory pool, or a new one",
            )
            return
        for image, key in {node.image: self.plan.key(node, "image") for node in self.creating if node.image}.items():
            try:
                name = image_source.volume_name(image, key)
                if images.is_present(self.pool, name):
                    size: int | None = self.pool.volume(name).capacity
                else:
                    size = image_source.inspect(image, key) if image.path else None
            except KubewrightError as error:
                yield as_finding(error)
                continue
            for node in self.creating:
                if size and node.image == image and node.disk_gib * GIB < size:
                    yield Finding(
                        f"{self.plan.key(node, 'disk')}: {node.disk_gib}Gi is smaller than the image",
                        f"make it at least {-(-size // GIB)}Gi",
                    )

    def _devices(self) -> Iterator[Finding]:
        wanted = [(node, address) for node in self.nodes for address in hardware.wanted_devices(node)]
        if not wanted:
            return
        if hardware.attribute(self.host.capabilities, "host/iommu", "support") == "no":
            yield Finding(
                f"{self.host.name} has no IOMMU, so it cannot pass PCI devices on",
                "turn on VT-d or AMD-Vi in its firmware and on its kernel's command line",
            )
        present = self.host.virsh("nodedev-list", "--cap", "pci").split()
        for node, address in wanted:
            if "pci_" + address.replace(":", "_").replace(".", "_") not in present:
                yield Finding(
                    f"{self.plan.key(node, 'devices')}: {self.host.name} has no PCI device {address}",
                    "take the address from `lspci -D` there",
                )

    def _nat(self) -> Iterator[Finding]:
        network = self.plan.network
        if not self.creating:
            yield from self._bridges()
            return
        if self.host.is_remote:
            yield Finding(
                f"the nodes' NAT network can be reached only from {self.host.name} itself",
                "run Pulumi there, tunnel to the subnet, or set network.bridge",
                blocking=False,
            )
        ours = network.subnets
        active = self.host.names("net-list")
        for other in self.host.networks():
            name = other.findtext("name", "")
            if name not in active or f".{self.cluster_id}." in name:
                continue
            for ip in other.iterfind("ip"):
                theirs = ip_interface(f"{ip.get('address')}/{ip.get('prefix') or ip.get('netmask') or 24}").network
                for subnet in filter(theirs.overlaps, ours):
                    if names.is_network_of(self.plan, name):
                        yield strangers.namesake(f"the network {name} on {self.host.name}")
                    else:
                        yield Finding(
                            f"network.subnet: {subnet} overlaps the network {name} ({theirs}) on {self.host.name}",
                            "choose another subnet",
                        )
        yield from self._bridges()

    def _bridges(self) -> Iterator[Finding]:
        network = self.plan.network
        links = {(nic.bridge, nic.vlan) for node in self.nodes for nic in node.nics}
        if network.bridge and self.creating:
            links.add((network.bridge, network.vlan))
        if any(vlan for _, vlan in links) and self.host.version < (11,):
            yield Finding(
                f"vlan: libvirt on {self.host.name} is older than 11.0, and cannot tag a port of a Linux bridge",
                "name a bridge that is on the VLAN's own interface, and remove `vlan`",
            )
        if not links:
            return
        try:
            present = [row.split()[0] for row in self.host.virsh("iface-list", "--all").splitlines() if row.strip()]
        except VirshError:
            return  # this host has no interface driver
        for bridge in sorted({bridge for bridge, _ in links} - set(present)):
            # Some of libvirt's interface drivers list only what the distribution's own files configure.
            yield Finding(
                f"libvirt on {self.host.name} lists no bridge {bridge}",
                "create it there, or correct its name",
                blocking=False,
            )
