"""What a back end declares: the things that its machines share, and one machine at a time."""

from abc import ABC, abstractmethod

from pulumi import Output, Resource, ResourceHookBinding, ResourceOptions
from pulumi.resource import StateMigration

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Identity, Mark
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Credentials


class Backend(ABC):
    """One per stack. Subclasses declare their provider and network in `__init__`, with `opts`."""

    def __init__(
        self,
        plan: Plan,
        cluster_id: Output[str],
        identity: Output[Identity],
        credentials: Credentials,
        opts: ResourceOptions,
    ) -> None:
        self.plan = plan
        self.cluster_id = cluster_id
        self.identity = identity  # secret
        self.credentials = credentials  # plain values: wrap them in Output.secret
        self.opts = opts

    @classmethod
    def migrations(cls, plan: Plan) -> list[StateMigration]:
        """What the stored state needs before the engine compares it with this Plan's resources."""
        return []

    def mark(self, node: Node) -> Output[str]:
        return self.cluster_id.apply(lambda owner: str(Mark(owner, node.name, node.birth)))

    @abstractmethod
    def machine(self, node: Node, claim: ResourceHookBinding, opts: ResourceOptions) -> Output[str]:
        """Declare a node's machine, and return a value that is new for each incarnation of it.

        The machine's own resource is named `node.name`, holds `mark(node)` in an input that is not secret, and has
        the output `running` or `started`; that is how the next run finds it in the state. It is replaced, old one
        first, when the mark changes and for no other reason, and the provider never restarts it. `claim` goes on the
        first resource that is created for the node.
        """

    def csi_token(self, parent: Resource) -> Output[str]:
        """A secret `user@realm!name=value` with just the rights that the CSI driver needs."""
        raise KubewrightError(f"addons.csi: {self.plan.backend} has no CSI driver; remove the key")
