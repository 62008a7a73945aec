"""What the components of one cluster share."""

from collections.abc import Collection
from dataclasses import dataclass

from kubewright.components.identity import ClusterIdentity
from kubewright.model.history import History
from kubewright.model.intent import Intent
from kubewright.model.plan import Plan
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
