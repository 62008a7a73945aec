"""The running cluster, as every step sees it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from kubewright.model.endpoint import for_runs
from kubewright.model.errors import NodeError
from kubewright.model.labels import ZONE
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.clients.etcd import Etcd, Member
from kubewright.operations.clients.https import Json
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions import distribution_for
from kubewright.operations.distributions.base import Distribution, Presence
from kubewright.operations.machines import hypervisor_for
from kubewright.operations.machines.base import Hypervisor, Machine
from kubewright.operations.reporting.progress import NotYet, hide, say, together, wait


def member_of(node: Node, members: list[Member]) -> Member | None:
    """By address, because a member that never started has no name. Failing that, one that a former machine left."""
    here = [member for member in members if member.address in (node.address, node.address6)]
    return next(iter(here or [member for member in members if member.name == node.name]), None)


def in_zone(node: Node, machine: Machine | None) -> Node:
    """With the zone label of the host that it is on now. It may have yet to migrate, or a person or HA moved it."""
    if not (node.provider_id and machine and machine.host):
        return node
    return node.model_copy(update={"labels": node.labels | {ZONE: machine.host}})


class Live:
    def __init__(self, job: Job) -> None:
        self.job, self.run, self.plan = job, job.run, job.plan
        self.limits = job.plan.rollout
        self.has_kubernetes = job.plan.has_kubernetes
        self.expects_network = job.plan.network.cni != "none" or job.plan.addons.brings_network
        for token in (job.credentials.proxmox_token, job.credentials.csi_token):
            hide((token or "").rpartition("=")[2])
        for secret in job.plan.site.secrets:
            hide(secret)

    @property
    def control_planes(self) -> list[Node]:
        """Planned and departing. Those that are being made come last: they are the least likely to answer."""
        known = [node for node in (*self.plan.nodes, *self.run.departing) if node.is_control_plane]
        return sorted(known, key=lambda node: node.name in self.run.creating)

    @property
    def api_servers(self) -> list[str]:
        former = [node for node in self.run.rebuilding if node.is_control_plane]  # for a claim between two waves
        return [node.address for node in (*self.control_planes, *former)]

    def keep_records(self, machines: Mapping[str, Machine]) -> list[Node]:
        """From now on, see the machines that have yet to be replaced as they are. Returns their old records.

        The hypervisor and the distribution see the same, or they would look for members at addresses yet to come.
        """
        old = {n.name: n for n in self.run.rebuilding if n.name in machines and machines[n.name].mark.birth == n.birth}
        if old:
            self.plan = self.plan.model_copy(update={"nodes": tuple(old.get(n.name, n) for n in self.plan.nodes)})
            self.job = self.job.model_copy(update={"run": self.run.model_copy(update={"plan": self.plan})})
            for client in ("hypervisor", "distribution", "kube", "etcd"):
                vars(self).pop(client, None)
        return list(old.values())

    @cached_property
    def hypervisor(self) -> Hypervisor:
        return hypervisor_for(self.job)

    @cached_property
    def distribution(self) -> Distribution:
        return distribution_for(self.job)

    @cached_property
    def kube(self) -> Kube:
        return Kube(self.job.identity.kubernetes, self.api_servers)

    @cached_property
    def etcd(self) -> Etcd:
        return self.distribution.etcd([node.address for node in self.control_planes])

    def etcd_members(self) -> list[Member]:
        return wait("etcd", "a quorum", self.etcd.members, self.limits.health_timeout)

    def powered_off(self) -> set[str]:
        """The planned and departing nodes whose machine is off or gone."""
        running = {name for name, machine in self.hypervisor.inventory().items() if machine.running}
        return {node.name for node in (*self.plan.nodes, *self.run.departing)} - running

    def placed(self, nodes: Sequence[Node]) -> list[Node]:
        machines = self.hypervisor.inventory() if any(node.provider_id for node in nodes) else {}
        return [in_zone(node, machines.get(node.name)) for node in nodes]

    def may_lag(self, node: Node) -> bool:
        """Whether the machine may have been made for another Plan, and this run is to bring it to this one."""
        return node.name not in (*self.run.creating, *self.limits.hold)

    def unready(self, found: Json | None) -> str:
        """Why a Node is not Ready, or nothing if it is."""
        if not found:
            return "it has not registered"
        for condition in found.get("status", {}).get("conditions", []):
            if condition["type"] == "Ready":
                reason = condition.get("message") or "not Ready"
                waits_for_users_cni = not self.expects_network and "NetworkPluginNotReady" in reason
                return "" if condition["status"] == "True" or waits_for_users_cni else reason
        return "it has reported no status"

    def reach(self, node: Node) -> Presence:
        """Wait until the node answers."""

        def answer() -> Presence:
            presence = self.distribution.probe(node)
            if presence is Presence.UNREACHABLE:
                raise NotYet(f"{node.address} does not answer, or is still booting")
            return presence

        try:
            return wait(node.name, "the machine", answer, self.limits.timeout)
        except NodeError as error:
            raise NodeError(node.name, error.stage, error.problem, self.hypervisor.console(node)) from None

    def restart(self, node: Node, reasons: Sequence[str]) -> None:
        """Give the machine what needs a power cycle, and wait for it. Any gate and drain are the caller's."""
        say(node.name, f"restarting: {', '.join(reasons)}")
        self.hypervisor.restart(node)
        self.reach(node)

    def await_on(self, node: Node, what: str, condition: Callable[[], None], timeout: float | None = None) -> None:
        """Wait, and explain a failure with the node's logs."""
        try:
            wait(node.name, what, condition, timeout or self.limits.timeout)
        except NodeError as error:
            raise NodeError(node.name, error.stage, error.problem, self.distribution.logs(node)) from None

    def await_api(self, server: str, timeout: float) -> None:
        wait("cluster", f"the API at {server}", lambda: self.kube.require_ready(server), timeout)

    def await_endpoint(self) -> None:
        """Before Pulumi's Kubernetes provider starts: it tries this address once, then takes the cluster for dead."""
        if self.plan.addons.releases() and (endpoint := for_runs(self.plan)):
            self.await_api(endpoint, self.limits.timeout)

    def await_serving(self, node: Node) -> None:
        """Wait until a control plane's etcd member votes and its API server is ready."""

        def serving() -> None:
            member = member_of(node, self.etcd.members())
            if not member or member.learner:
                raise NotYet("it is not a voting member of etcd")
            if ailments := self.etcd.ailments([member]):
                raise NotYet(f"etcd: {ailments[member]}")
            self.kube.require_ready(node.address)

        self.await_on(node, "the control plane", serving)

    def await_services(self, node: Node, timeout: float | None = None) -> None:
        self.await_on(node, "its services", lambda: self.distribution.require_well(node), timeout)

    def await_ready(self, node: Node) -> None:
        def ready() -> None:
            if reason := self.unready(self.kube.find(f"/api/v1/nodes/{node.name}")):
                raise NotYet(reason)

        self.await_on(node, "Ready", ready)

    def answering(self, nodes: Sequence[Node]) -> list[Node]:
        """Those of the nodes that are members and can be worked on now."""
        off, registered = self.powered_off(), self.kube.nodes() if self.has_kubernetes else None
        nodes = [node for node in nodes if node.name not in off and (registered is None or node.name in registered)]
        presences = together(self.distribution.probe, nodes)
        return [node for node, presence in zip(nodes, presences, strict=True) if presence is Presence.MEMBER]

    def settle(self) -> None:
        if self.plan.distribution_spec.clustered:
            self.distribution.settle(self.answering((*self.plan.nodes, *self.run.departing)))
