"""One cluster, composed from the components."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Any

import pulumi
from pulumi import Output, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.history import Remembering
from kubewright.components.identity import ClusterIdentity
from kubewright.components.machine_config import machine_config_for
from kubewright.components.machines import backend_for
from kubewright.components.pool import VmPool
from kubewright.components.steps import Steps
from kubewright.model.intent import Intent, decide
from kubewright.model.load import parse, warnings
from kubewright.model.report import describe, node_summary
from kubewright.model.run import Credentials
from kubewright.model.supplied import read_supplied
from kubewright.stacks.addons import addons_for


class Cluster(Remembering):
    """identity -> intent -> prepare -> machines -> bootstrap -> CNI -> rollout -> join -> retire -> add-ons -> healthy

    `config` holds a stack file's sections under their full keys, such as "kubewright:pools", and `secret_keys`
    names those that contain a secret. Bad config and refused changes raise KubewrightError. Resources that need the
    cluster up depend on this component, because `kubeconfig` is known before there is one.
    """

    def __init__(
        self,
        name: str,
        config: Mapping[str, Any],
        secret_keys: Collection[str] = (),
        opts: ResourceOptions | None = None,
    ) -> None:
        plan = parse(config, pulumi.get_stack())  # before the first resource, this one included
        supplied = read_supplied(config.get("kubewright:identity"))
        super().__init__("kubewright:index:Cluster", name, opts)
        if standing := self.history.standing:
            plan = parse(config, pulumi.get_stack(), standing)
        self.plan = plan
        intent = decide(plan, self.history, date.today(), supplied.digest)
        self._announce(intent)

        child = ResourceOptions(parent=self)
        credentials = Credentials.from_config(config)
        identity = ClusterIdentity(name, plan, supplied, child)
        context = ClusterContext(name, plan, self.history, intent, identity, credentials, secret_keys)
        steps = Steps(context, machine_config_for(context, child), self)
        job = steps.job({})
        prepare = steps.step("prepare", job, [steps.intent()])

        after_prepare = ResourceOptions(parent=self, depends_on=[prepare])
        backend = backend_for(plan)(plan, identity.cluster_id, identity.identity, credentials, after_prepare)
        addons = addons_for(context, backend, self)
        pools: dict[str, VmPool] = {}
        incarnations: dict[str, Output[str]] = {}
        members = self._members()
        for pool in dict.fromkeys(node.pool for node in plan.nodes):
            nodes = [node for node in plan.nodes if node.pool == pool and node.name not in intent.taken_out]
            pools[pool] = VmPool(f"{name}-{pool}", nodes, backend, job, prepare, child, members)
            incarnations |= pools[pool].incarnations
        if intent.taken_out:
            take_out = steps.step("take-out", steps.job(incarnations), [prepare])
            incarnations |= {n.name: pools[n.pool].add(n, take_out) for n in plan.nodes if n.name in intent.taken_out}

        job = steps.job({node.name: incarnations[node.name] for node in plan.nodes})
        if plan.distribution == "none":
            steps.step("healthy", job, [steps.step("rollout", job, [prepare])])
        else:
            bootstrap = steps.step("bootstrap", job, [prepare])
            guards = [steps.guard(plan, node, incarnations[node.name], bootstrap) for node in plan.nodes]
            cni = addons.network(depends_on=[bootstrap]) if addons else []
            rollout = steps.step("rollout", job, [bootstrap, *cni, *guards])
            retire = steps.step("retire", job, [steps.step("join", job, [rollout])])
            steps.step("healthy", job, [retire, *(addons.rest(depends_on=[retire]) if addons else [])])

        self.kubeconfig = identity.kubeconfig
        self.talosconfig = identity.talosconfig
        self.endpoint = plan.endpoint
        self.nodes = [node_summary(node) for node in plan.nodes]
        self.register_outputs({})

    def _members(self) -> set[str]:
        if not self.history.established or self.plan.distribution == "none":
            return set()
        births = {name: machine.mark.birth for name, machine in self.history.machines.items()}
        return {node.name for node in self.plan.nodes if births.get(node.name) == node.birth}

    def _announce(self, intent: Intent) -> None:
        if intent.run is self.history.intent:
            return
        for warning in warnings(self.plan):
            pulumi.warn(warning, self)
        if lines := [*([describe(intent.changes)] if intent.changes else []), *intent.notes]:
            pulumi.info("\n".join(lines), self)
