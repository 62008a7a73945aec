"""What the steps do to containers."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.model.plan import Node
from kubewright.model.words import some
from kubewright.operations.clients.process import run
from kubewright.operations.machines import strangers
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.machines.docker import engine
from kubewright.operations.machines.docker.engine import docker, inspect
from kubewright.operations.reporting.findings import Finding, Pending

_BUNDLES = "/opt/kubewright/kubernetes"
# Unpacked aside and renamed, so that a folder with the version's name is always whole.
_UNPACK = f"""set -e
rm -rf /opt/kubewright/incoming; mkdir -p /opt/kubewright/incoming {_BUNDLES}
tar -xf /var/tmp/bundle.tar -C /opt/kubewright/incoming
mv "/opt/kubewright/incoming{_BUNDLES}/$1" {_BUNDLES}/
rm -rf /var/tmp/bundle.tar /opt/kubewright/incoming
"""


class Docker(Hypervisor):
    adopts = True

    def _ours(self, container: dict[str, Any]) -> Machine | None:
        mark = _mark(container)
        if not mark or mark.cluster_id != self.job.identity.cluster_id:
            return None
        return Machine(mark, container["State"]["Running"], None, container["Id"])

    def _container(self, node: Node) -> dict[str, Any]:
        for container in inspect("container", node.name):
            if self._ours(container):
                return container
        raise KubewrightError(f"{node.name}: its container is gone; run `pulumi up --refresh` to make it again")

    def findings(self, creating: Sequence[Node]) -> list[Finding]:
        from kubewright.tools.node_image import VERSIONS

        try:
            containers = inspect("container", *(node.name for node in creating))
            networks = inspect("network", *engine.listed("network"))
        except KubewrightError as error:
            return [Finding(f"docker: {error}", "the back end needs a running Docker engine that you may use")]
        findings = _taken([found for found in containers if not self._ours(found)])
        findings += [finding for network in networks for finding in self._clashes(network)]
        if (version := self.plan.kubernetes_version) and version not in VERSIONS:
            problem = f"cluster.kubernetesVersion: there is no Docker node image for {version}"
            findings.append(Finding(problem, f"use one of {', '.join(VERSIONS)}"))
        return findings

    def _clashes(self, network: dict[str, Any]) -> Iterator[Finding]:
        owner = (network.get("Labels") or {}).get(engine.OWNER_LABEL)
        if owner == self.job.identity.cluster_id:
            return
        name = network["Name"]
        if name == engine.network_name(self.plan.name):
            if owner:
                yield strangers.namesake(f"the Docker network {name}")
            else:
                yield Finding(f"the Docker network {name} is not this cluster's", "remove it, or change cluster.name")
            return
        theirs = [ip_network(range["Subnet"], strict=False) for range in network["IPAM"].get("Config") or []]
        for key, ours in (("subnet", self.plan.network.subnet), ("subnet6", self.plan.network.subnet6)):
            if ours and any(ip_network(ours).overlaps(subnet) for subnet in theirs):
                yield Finding(f"network.{key}: {ours} overlaps the Docker network {name}", "choose another range")

    def inventory(self) -> dict[str, Machine]:
        containers = inspect("container", *engine.listed("container", owner=self.job.identity.cluster_id))
        return {machine.mark.node: machine for found in containers if (machine := self._ours(found))}

    def occupant(self, node: Node) -> Machine | None:
        for container in inspect("container", node.name):
            if machine := self._ours(container):
                return machine
            raise KubewrightError(str(_taken([container])[0]))
        return None

    def has_image(self, node: Node) -> bool:
        return False  # asking is as slow as `fetch_image` is when there is nothing to do

    def fetch_image(self, node: Node) -> None:
        image_for(node.kubernetes_version, self.plan.distribution_spec.node_image)

    def remove(self, machine: Machine) -> None:
        engine.remove_containers(machine.handle)

    def pending(self, node: Node) -> Pending:
        container = self._container(node)
        cpu, memory = container["HostConfig"]["NanoCpus"] / 1e9, container["HostConfig"]["Memory"] >> 20
        reasons = [] if container["State"]["Running"] else ["it is powered off"]
        if cpu != node.cpu and cpu != min(node.cpu, engine.host_cpus()):
            reasons.append(f"CPUs {cpu:g} -> {node.cpu}")
        if memory != node.memory_mib:
            reasons.append(f"memory {memory} -> {node.memory_mib} MiB")
        return Pending(disruptive=tuple(reasons))

    def update(self, node: Node) -> None:
        """A container shares its host's disk, so there is nothing to grow."""

    def restart(self, node: Node) -> None:
        container = self._container(node)["Id"]
        # New limits go on while it is off, so that `pending` never misses a restart that a kill prevented.
        self.stop(node)
        docker("update", *engine.limits(node.cpu, node.memory_mib), container)
        docker("start", container)

    def stop(self, node: Node) -> None:
        docker("stop", "-t", "60", self._container(node)["Id"])

    def start(self, node: Node) -> None:
        docker("start", self._container(node)["Id"])

    def supply(self, node: Node) -> None:
        version = node.kubernetes_version
        if version and run(["docker", "exec", node.name, "test", "-d", f"{_BUNDLES}/{version}"]).returncode:
            from kubewright.tools.node_image import bundle

            docker("cp", str(bundle(version)), f"{node.name}:/var/tmp/bundle.tar")
            docker("exec", node.name, "sh", "-c", _UNPACK, "sh", version)

    def console(self, node: Node) -> str:
        return run(["docker", "logs", "--tail=20", node.name]).stdout.decode(errors="replace")


def _mark(container: dict[str, Any]) -> Mark | None:
    return Mark.find((container["Config"].get("Labels") or {}).get(engine.MARK_LABEL, ""))


def _taken(containers: Sequence[dict[str, Any]]) -> list[Finding]:
    """For containers that have a node's name and are not this cluster's."""
    marks = {found["Name"].lstrip("/"): _mark(found) for found in containers}
    namesakes = [name for name, mark in marks.items() if strangers.is_namesake(mark, name)]
    fix = "remove or rename it, or change cluster.name"
    return [
        *([strangers.namesake(some(namesakes))] if namesakes else []),
        *(
            Finding(f"{name}: a container of that name exists and is not this cluster's", fix)
            for name in marks
            if name not in namesakes
        ),
    ]


def image_for(kubernetes_version: str | None, own_image: str | None = None) -> str:
    from kubewright.tools.node_image import for_node

    return for_node(kubernetes_version, own_image)
