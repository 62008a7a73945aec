"""The machines of one pool, on any back end."""

from collections.abc import Collection, Sequence

from pulumi import ComponentResource, Output, Resource, ResourceOptions
from pulumi.resource_hooks import ResourceHook, ResourceHookArgs, ResourceHookBinding

from kubewright.components.machines.base import Backend
from kubewright.components.threads import in_thread
from kubewright.model.plan import Node


def _claim(node: Node, job: Output[str], member: bool) -> ResourceHookBinding:
    async def claim(args: ResourceHookArgs) -> None:
        from kubewright.operations.steps.claim import claim_machine  # slow to import, and no preview needs it
        from kubewright.operations.steps.unforeseen import require_departed

        text = await job.future()
        assert text is not None, "hooks run only in `up`, where the identity is known"
        if member:
            await in_thread(require_departed, text, node)
        await in_thread(claim_machine, text, node)

    return ResourceHookBinding(before_create=[ResourceHook(f"claim-{node.name}", claim)])


class VmPool(ComponentResource):
    def __init__(
        self,
        name: str,
        nodes: Sequence[Node],
        backend: Backend,
        job: Output[str],
        after: Resource,
        opts: ResourceOptions | None = None,
        members: Collection[str] = (),
    ) -> None:
        """`members` are the nodes of a running cluster whose machines the run expects to keep."""
        super().__init__("kubewright:index:VmPool", name, None, opts)
        self._backend, self._job, self._members = backend, job, members
        self.incarnations = {node.name: self.add(node, after) for node in nodes}
        self.register_outputs({})

    def add(self, node: Node, after: Resource) -> Output[str]:
        """Declare one more machine, and return its incarnation."""
        hooks = _claim(node, self._job, node.name in self._members)
        return self._backend.machine(node, hooks, ResourceOptions(parent=self, depends_on=[after]))
