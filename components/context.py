"""What the components of one cluster share."""

from collections.abc import Collection
from dataclasses import dataclass

from pulumi import ResourceOptions

from kubewright.components.identity import ClusterIdentity
from kubewright.components.machines import backend_for
from kubewright.components.machines.base import Backend
from kubewright.model.history import History
from kubewright.model.intent import Intent
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Credentials


@dataclass(frozen=True)
class ClusterContext:
    """`Cluster` hands this to a component in place of its own arguments, which the Plan already holds."""

    name: str  # starts the name of each resource
    plan: Plan
    history: History
    intent: Intent
    identity: ClusterIdentity
    credentials: Credentials
    secret_keys: Collection[str]  # the sections of the config that contain a secret

    def backend(self, opts: ResourceOptions) -> Backend:
        """Declares what the machines share."""
        identity = self.identity
        return backend_for(self.plan)(self.plan, identity.cluster_id, identity.identity, self.credentials, opts)

    @property
    def waves(self) -> list[list[Node]]:
        """The nodes whose machines are replaced in turn."""
        nodes = {node.name: node for node in self.plan.nodes}
        return [[nodes[name] for name in wave] for wave in self.intent.run.waves]

    @property
    def pools(self) -> dict[str, list[Node]]:
        """All other nodes."""
        pools: dict[str, list[Node]] = {node.pool: [] for node in self.plan.nodes}
        waiting = {name for wave in self.intent.run.waves for name in wave}
        for node in self.plan.nodes:
            if node.name not in waiting:
                pools[node.pool].append(node)
        return pools

    @property
    def is_settled(self) -> bool:
        """Whether the run is the stored one, which has finished."""
        return self.intent.run is self.history.intent

    @property
    def members(self) -> set[str]:
        """The nodes of a running cluster whose machines the run expects to keep."""
        if not self.history.established or not self.plan.distribution_spec.clustered:
            return set()
        births = {name: machine.mark.birth for name, machine in self.history.machines.items()}
        return {node.name for node in self.plan.nodes if births.get(node.name) == node.birth}
