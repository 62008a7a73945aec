"""The add-ons of a Cluster that are no component of their own: metrics-server, Volcano and the user's own."""

import threading
from collections.abc import Sequence
from functools import partial

from pulumi import ComponentResource, Input, Output, Resource, ResourceOptions
from pulumi.runtime import is_dry_run

from kubewright.components.addons import manifests, sources
from kubewright.components.addons.api import Api
from kubewright.components.addons.installer import Installer
from kubewright.components.inputs import UNKNOWN, Resolved
from kubewright.model.addons import metrics_server, order, volcano
from kubewright.model.addons.values import Values
from kubewright.model.plan import Chart, Plan
from kubewright.model.plan.addons import Manifests, Stage


class Addons(ComponentResource):
    """Also holds what all add-ons share: the provider and the namespaces.

    `kubeconfig` should be known in a preview. While it is not, the engine shows every release as changed.
    """

    def __init__(
        self, name: str, plan: Plan, kubeconfig: Output[str], secret_values: bool, opts: ResourceOptions
    ) -> None:
        self._addons, self._secret_values = plan.addons, secret_values
        self._sources = {
            release: manifests.source(chart) if isinstance(chart, Manifests) else sources.locate(release, chart)
            for release, chart in plan.addons.releases().items()
        }
        self._defined: set[Stage] = set()
        self._defining = threading.Lock()
        super().__init__("kubewright:index:Addons", name, None, opts)
        awaited = order.awaited(plan.addons)
        self.installer = Installer(
            name, self, plan, kubeconfig, carry=self._carry, awaited=awaited, deleted_with=opts.deleted_with
        )

    def _carry(self, chart: Chart, values: Input[Values]) -> Input[Values]:
        if is_dry_run() and UNKNOWN in str(chart.values):  # a chart's schema may refuse the stand-in
            values = Resolved(None, secrets=set(), unknowns={"values"}, resources=set()).output(values)
        return Output.secret(values) if self._secret_values and chart.values else values

    def metrics_server(self, after: Sequence[Resource]) -> list[Resource]:
        if not (chart := self._addons.metrics_server):
            return []
        installer = self.installer
        after = installer.namespace(chart.namespace, after)
        values: Input[Values] = metrics_server.values(chart, None)
        if leaf := metrics_server.leaf(chart):
            issuer = installer.issuer("metrics-server")
            after.append(installer.tls_secret(leaf, chart.namespace, issuer.issue(leaf), after))
            values = Output.unsecret(issuer.certificate).apply(lambda pem: metrics_server.values(chart, pem))
        return [installer.release("metrics-server", chart, self._sources["metrics-server"], values, after)]

    def volcano(self, after: Sequence[Resource]) -> list[Resource]:
        if not (chart := self._addons.volcano):
            return []
        installer, leaf = self.installer, volcano.leaf(chart)
        after = installer.namespace(chart.namespace, after)
        data = installer.issuer("volcano").issue(leaf)
        after.append(installer.tls_secret(leaf, chart.namespace, data, after))
        values = Output.unsecret(data["tls.crt"]).apply(lambda pem: volcano.values(chart, pem))
        # The chart's only hook overwrites that Secret.
        release = installer.release("volcano", chart, self._sources["volcano"], values, after, chart_hooks=False)
        resources: list[Resource] = [release]
        needs = f"`kubectl -n {chart.namespace} logs deployment/volcano-admission`"
        for queue in volcano.queues(chart):
            built_in = queue["metadata"]["name"] in volcano.BUILT_IN_QUEUES
            # A release that moves to another namespace takes its CRDs along, and with them every queue.
            own = ResourceOptions(retain_on_delete=built_in, replace_with=[release])
            resources.append(
                installer.apply(queue, [release], installer.once_accepted("queues", queue, needs).merge(own))
            )
        return resources

    def charts(self, after: Sequence[Resource], stage: Stage = "last") -> list[Resource]:
        """The user's charts and manifests of one stage."""
        users, installer = self._addons.users(), self.installer
        made: list[Resource] = []
        for name, earlier in order.of_stage(self._addons, stage).items():
            chart = users[name]
            needed = installer.namespace(chart.namespace, after) + [installer.releases[it] for it in earlier]
            values = manifests.values(chart, self._secret_values) if isinstance(chart, Manifests) else chart.values
            prepare = partial(self._prepare, name)
            made.append(installer.release(name, chart, self._sources[name], values, needed, prepare=prepare))
        if stage == "last":
            self.register_outputs({})
        return made

    def _prepare(self, name: str, api: Api) -> None:
        """Whichever release of a stage goes first brings the CRDs and Namespaces of all its manifests."""
        chart, timeout = self._addons.users()[name], self.installer.plan.rollout.timeout
        with self._defining:
            if chart.stage not in self._defined:
                sets = {key: each for key, each in self._addons.manifests.items() if each.stage == chart.stage}
                manifests.define(api, sets, timeout)
                self._defined.add(chart.stage)
        if isinstance(chart, Manifests):
            manifests.wait_for_kinds(api, name, chart, timeout)
