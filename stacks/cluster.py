"""One cluster, composed from the components."""

from collections.abc import Collection, Mapping
from typing import Any

from pulumi import Output, Resource, ResourceOptions, info
from pulumi.runtime import is_dry_run

from kubewright.components.inputs import without_traceback
from kubewright.components.machine_config import machine_config_for
from kubewright.components.planned import Planned
from kubewright.components.pool import VmPool
from kubewright.components.settings import read_settings
from kubewright.components.steps import Steps
from kubewright.components.waves import in_waves
from kubewright.model.history import CLUSTER
from kubewright.model.plan import Node
from kubewright.model.report import node_summary
from kubewright.stacks.addons import addons_for


class Cluster(Planned):
    """intent -> prepare -> machines -> bootstrap -> CNI -> waves -> rollout -> join -> retire -> add-ons -> healthy

    `config` holds a stack file's sections, and `secret_keys` names those with a secret that is not a secret Output.
    Bad config and refused changes raise KubewrightError. Resources that need the cluster up depend on this component,
    because `kubeconfig` is known before there is one.
    """

    @without_traceback()
    def __init__(
        self,
        name: str,
        config: Mapping[str, Any],
        secret_keys: Collection[str] = (),
        opts: ResourceOptions | None = None,
    ) -> None:
        context = self._begin(CLUSTER, name, read_settings(config, secret_keys), opts)
        plan, child = context.plan, ResourceOptions(parent=self)

        steps = Steps(context, machine_config_for(context, child), self)
        job = steps.job({})
        prepare = steps.step("prepare", job, [steps.intent()])
        backend = context.backend(ResourceOptions(parent=self, depends_on=[prepare]))
        addons = addons_for(context, backend, self)

        pools = {
            pool: VmPool(f"{name}-{pool}", nodes, backend, job, prepare, child, context.members)
            for pool, nodes in context.pools.items()
        }
        machines = {node: it for pool in pools.values() for node, it in pool.incarnations.items()}
        clustered = plan.distribution_spec.clustered

        def replace(node: Node, take_out: Resource) -> tuple[Output[str], list[Resource]]:
            machine = pools[node.pool].add(node, take_out)
            return machine, [steps.guard(plan, node, machine, take_out)] if clustered else []

        ready: list[Resource] = [prepare]
        if clustered:
            first = [node for node in plan.nodes if node.name in machines]
            bootstrap = steps.step("bootstrap", steps.job({node.name: machines[node.name] for node in first}), ready)
            # Before any step that joins: the guard of a machine that was made again refuses to go for a member.
            ready = [bootstrap, *(steps.guard(plan, node, machines[node.name], bootstrap) for node in first)]
            ready += addons.network(depends_on=[bootstrap]) if addons else []
        if context.is_settled and "take-out" in context.history.steps:
            steps.of_wave("take-out", None, [prepare])  # a run from before waves has it, and its removal would show
        rebuilt, ready = in_waves(context, steps, ready, machines, replace)

        job = steps.job({node.name: rebuilt[node.name] for node in plan.nodes})
        rollout = steps.step("rollout", job, ready)
        if not clustered:
            self._healthy = steps.step("healthy", job, [rollout])
        else:
            retire = steps.step("retire", job, [steps.step("join", job, [rollout])])
            self._healthy = steps.step("healthy", job, [retire, *(addons.rest(depends_on=[retire]) if addons else [])])

        self.kubeconfig = context.identity.kubeconfig
        self.talosconfig = context.identity.talosconfig
        self.endpoint = plan.endpoint
        self.nodes = [node_summary(node) for node in plan.nodes]
        self.register_outputs({})

    def say_when_up(self, text: str) -> None:
        """Log it once an update has passed the last step."""
        if self._deploying and not is_dry_run():
            self._healthy.stdout.apply(lambda _: info(text, self))
