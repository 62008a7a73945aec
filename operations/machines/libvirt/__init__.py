"""Machines on libvirt hosts."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.plan import Image, Node
from kubewright.model.run import Job
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.machines.libvirt import console, hardware, image_source, images, names, preflight, remains
from kubewright.operations.machines.libvirt.attachments import own_disks
from kubewright.operations.machines.libvirt.guest import OFF, Guest, mark_of, own_mark
from kubewright.operations.machines.libvirt.host import Host, reachable
from kubewright.operations.machines.libvirt.pool import Pool
from kubewright.operations.reporting.findings import Finding, Pending
from kubewright.operations.reporting.progress import together


def _image(node: Node) -> Image:
    if not node.image:
        raise NodeError(node.name, "create", "it has no image; set cluster.image")
    return node.image


class Libvirt(Hypervisor):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert self.plan.libvirt
        self.settings = self.plan.libvirt
        self.hosts = reachable(self.plan)
        self.cluster_id = job.identity.cluster_id

    def _pool(self, node: Node) -> Pool:
        return Pool(self.hosts[node.host or ""], self.settings.pool)

    def _machine(self, host: Host, domain: Element) -> Machine | None:
        if not (mark := own_mark(domain, self.cluster_id)):
            return None
        return Machine(mark, running="id" in domain.attrib, host=host.name, handle=domain.findtext("uuid", ""))

    def _guest(self, node: Node) -> Guest:
        machine = self.occupant(node)
        if not machine:
            raise NodeError(node.name, "finding the machine", f"{node.host} lacks it; run `pulumi up --refresh`")
        return Guest(self.hosts[node.host or ""], self.settings, node, machine.mark)

    def findings(self, creating: Sequence[Node]) -> list[Finding]:
        found = preflight.missing_programs()
        if not shutil.which("virsh"):
            return found
        # A rebuild deletes the old machine first, so what the new one lacks must show now.
        rebuilt = {node.name for node in self.job.run.rebuilding}
        creating = [*creating, *(node for node in self.plan.nodes if node.name in rebuilt and node not in creating)]
        checks = [
            preflight.HostChecks(host, self.plan, self.settings, self.cluster_id, creating)
            for host in self.hosts.values()
            if any(node.host == host.name for node in self.plan.nodes)
        ]
        found += [finding for findings in together(preflight.HostChecks.run, checks) for finding in findings]
        if len(self.hosts) > 1 and not any(finding.blocking for finding in found):
            found += self._doubles()
        return list(dict.fromkeys(found))

    def _doubles(self) -> Iterator[Finding]:
        """A host that was lost is in use again, with machines that have successors by now."""
        machines = self._machines()
        chosen = {machine.mark.node: machine for machine in machines}
        for old in (machine for machine in machines if machine is not chosen[machine.mark.node]):
            yield remains.superseded(self.hosts[old.host or ""], old.mark.node, old.running, blocking=True)

    def remains(self) -> list[Finding]:
        pools = (Pool(Host(name, self.settings.hosts[name]), self.settings.pool) for name in self.plan.lost_hosts)
        return [finding for pool in pools for finding in remains.on_lost_host(pool, self.cluster_id)]

    def inventory(self) -> dict[str, Machine]:
        return {machine.mark.node: machine for machine in self._machines()}

    def _machines(self) -> list[Machine]:
        """Of two for one node, the planned one comes last."""
        hosts, planned = list(self.hosts.values()), {(node.name, node.host) for node in self.plan.nodes}
        machines = [
            machine
            for host, domains in zip(hosts, together(Host.domains, hosts), strict=True)
            for domain in domains
            if (machine := self._machine(host, domain))
        ]
        return sorted(machines, key=lambda machine: (machine.mark.node, machine.host) in planned)

    def occupant(self, node: Node) -> Machine | None:
        host = self.hosts.get(node.host or "")
        if not host or (domain := host.domain(node.name)) is None:
            return None
        if machine := self._machine(host, domain):
            return machine
        raise KubewrightError(str(preflight.taken(host, node.name, mark_of(domain))))

    def has_image(self, node: Node) -> bool:
        return images.is_present(self._pool(node), image_source.volume_name(_image(node), self.plan.key(node, "image")))

    def fetch_image(self, node: Node) -> None:
        images.fetch(self._pool(node), _image(node), self.plan.key(node, "image"))

    def remove(self, machine: Machine) -> None:
        host, mark = self.hosts[machine.host or ""], machine.mark
        domain = host.domain(mark.node)
        if domain is None or domain.findtext("uuid") != machine.handle:
            return
        if host.state(machine.handle) != OFF:
            host.virsh("destroy", "--domain", machine.handle)
        # When only the domain's create failed, the state holds its volumes: the next try needs them, empty.
        planned = self.plan.node(mark.node)
        wanted_again = planned is not None and (planned.birth, planned.host) == (mark.birth, machine.host)
        pool = Pool(host, self.settings.pool)
        present = pool.volumes()
        for disk in own_disks(domain, mark):
            if (name := PurePosixPath(hardware.disk_path(disk)).name) not in present:
                continue
            if not wanted_again:
                pool.delete(name)
            elif name != names.seed_volume(mark):
                pool.blank(name)
        host.virsh("undefine", "--domain", machine.handle, "--managed-save", "--snapshots-metadata")

    def pending(self, node: Node) -> Pending:
        return self._guest(node).pending()

    def update(self, node: Node) -> None:
        self._guest(node).update()

    def restart(self, node: Node) -> None:
        guest = self._guest(node)
        guest.shut_down(self.plan.rollout.timeout)
        guest.start()

    def stop(self, node: Node) -> None:
        self._guest(node).shut_down(self.plan.rollout.timeout)

    def start(self, node: Node) -> None:
        self._guest(node).start()

    def require_free(self, node: Node, deleting: bool) -> None:
        if deleting or not node.devices or not (host := self.hosts.get(node.host or "")):
            return
        for domain in host.domains():
            if (name := domain.findtext("name")) != node.name and "id" in domain.attrib:
                for address in sorted(hardware.devices_of(domain).keys() & hardware.wanted_devices(node)):
                    raise KubewrightError(
                        f"{node.name}: the machine {name} holds the device {address}; "
                        f"take it from there first, and give it to {node.name} in the next `pulumi up`"
                    )

    def console(self, node: Node) -> str:
        try:
            return console.tail(self.hosts[node.host or ""], node.name) if node.host in self.hosts else ""
        except KubewrightError:
            return ""  # it is only asked for to explain another failure
