"""The add-ons of a Cluster that are no component of their own: metrics-server, Volcano and the user's charts."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from pulumi import ComponentResource, Input, Output, Resource, ResourceOptions
from pulumi.runtime import is_dry_run

from kubewright.components.addons import sources
from kubewright.components.addons.installer import Installer
from kubewright.components.inputs import UNKNOWN, Resolved
from kubewright.model.addons import metrics_server, volcano
from kubewright.model.addons.values import Values
from kubewright.model.plan import Chart, Plan


class Addons(ComponentResource):
    """Also holds what all add-ons share: the provider and the namespaces.

    `kubeconfig` should be known in a preview. While it is not, the engine shows every release as changed.
    """

    def __init__(
        self, name: str, plan: Plan, kubeconfig: Output[str], secret_values: bool, opts: ResourceOptions
    ) -> None:
        self._addons, self._secret_values = plan.addons, secret_values
        self._sources = {release: sources.locate(release, chart) for release, chart in plan.addons.releases().items()}
        super().__init__("kubewright:index:Addons", name, None, opts)
        # `healthy` waits for every release at once, so Helm need only wait for those that hold up another.
        # Never for Cilium, most of whose pods can only start once the other nodes have joined.
        awaited = {needed for chart in plan.addons.charts.values() for needed in chart.depends_on} - {"cilium"}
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

    def charts(self, after: Sequence[Resource]) -> list[Resource]:
        charts, installer = self._addons.charts, self.installer
        for name in TopologicalSorter({name: chart.depends_on for name, chart in charts.items()}).static_order():
            if chart := charts.get(name):
                needed = installer.namespace(chart.namespace, after) + [
                    installer.releases[it] for it in chart.depends_on
                ]
                installer.release(name, chart, self._sources[name], chart.values, needed)
        self.register_outputs({})
        return [installer.releases[name] for name in charts]
