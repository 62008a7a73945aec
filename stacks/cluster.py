"""One cluster, composed from the components."""

from collections.abc import Collection, Mapping
from typing import Any

from pulumi import Resource, ResourceOptions

from kubewright.components.inputs import without_traceback
from kubewright.components.machine_config import machine_config_for
from kubewright.components.planned import Planned
from kubewright.components.pool import VmPool
from kubewright.components.settings import read_settings
from kubewright.components.steps import Steps
from kubewright.model.history import CLUSTER
from kubewright.model.report import node_summary
from kubewright.stacks.addons import addons_for


class Cluster(Planned):
    """identity -> intent -> prepare -> machines -> bootstrap -> CNI -> rollout -> join -> retire -> add-ons -> healthy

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
        guards: dict[str, Resource] = {}
        if context.taken_out:
            # The step may join a node that was made again, and the guard of its old machine would then refuse to go.
            guards = {n.name: steps.guard(plan, n, machines[n.name], prepare) for n in plan.nodes if n.name in machines}
            take_out = steps.step("take-out", steps.job(machines), [prepare, *guards.values()])
            machines |= {node.name: pools[node.pool].add(node, take_out) for node in context.taken_out}

        job = steps.job({node.name: machines[node.name] for node in plan.nodes})
        if not plan.distribution_spec.clustered:
            steps.step("healthy", job, [steps.step("rollout", job, [prepare])])
        else:
            bootstrap = steps.step("bootstrap", job, [prepare])
            for node in plan.nodes:
                guards[node.name] = guards.get(node.name) or steps.guard(plan, node, machines[node.name], bootstrap)
            cni = addons.network(depends_on=[bootstrap]) if addons else []
            rollout = steps.step("rollout", job, [bootstrap, *cni, *guards.values()])
            retire = steps.step("retire", job, [steps.step("join", job, [rollout])])
            steps.step("healthy", job, [retire, *(addons.rest(depends_on=[retire]) if addons else [])])

        self.kubeconfig = context.identity.kubeconfig
        self.talosconfig = context.identity.talosconfig
        self.endpoint = plan.endpoint
        self.nodes = [node_summary(node) for node in plan.nodes]
        self.register_outputs({})
