"""Which add-ons a Plan has, and in what order they are installed."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions

from kubewright.components.addons import gateway, sources
from kubewright.components.addons.authority import read_authority
from kubewright.components.addons.certificates import Issuer
from kubewright.components.addons.installer import Installer
from kubewright.model.addons import cilium, csi, metrics_server, volcano
from kubewright.model.addons.values import Values
from kubewright.model.plan import Chart, Cilium, Csi, Plan, Volcano

PLURALS = {
    "CiliumLoadBalancerIPPool": "ciliumloadbalancerippools",
    "CiliumL2AnnouncementPolicy": "ciliuml2announcementpolicies",
}


class Addons(pulumi.ComponentResource):
    """Call `network`, then `rest`: nodes need the first to become Ready, and the second needs Ready nodes.

    `kubeconfig` should be known in a preview. While it is not, the engine shows every release as changed.
    """

    def __init__(
        self,
        name: str,
        plan: Plan,
        kubeconfig: Output[str],
        cluster_id: Output[str],
        csi_token: Output[str] | None,
        secret_values: bool,
        opts: ResourceOptions | None = None,
    ) -> None:
        addons = plan.addons
        # Files are read first, so that a missing one stops the run before anything is declared.
        self._sources = {release: sources.locate(release, chart) for release, chart in addons.releases().items()}
        self._gateway_crds = gateway.chart(addons.cilium) if addons.cilium else None
        self._proxmox_authority = read_authority(plan.proxmox) if addons.csi and plan.proxmox else None

        super().__init__("kubewright:index:Addons", name, None, opts)
        self._prefix, self._plan, self._kubeconfig, self._cluster_id = name, plan, kubeconfig, cluster_id
        self._csi_token, self._secret_values = csi_token, secret_values
        # `deleted_with` lets destroy skip the API, while an add-on that leaves the config is still uninstalled.
        self._children = ResourceOptions(parent=self, deleted_with=opts.deleted_with if opts else None)
        self._releases: dict[str, Resource] = {}

    def network(self, depends_on: Sequence[Resource]) -> list[Resource]:
        """The CNI, not awaited: most of its pods can only start once the other nodes have joined."""
        addons = self._plan.addons
        on_the_host = [addons.cilium, addons.csi, *(chart for chart in addons.releases().values() if chart.privileged)]
        privileged = {chart.namespace for chart in on_the_host if chart}
        self._installer = Installer(
            self._prefix, self._kubeconfig, self._cluster_id, privileged, depends_on, self._children
        )
        return [self._cilium(addons.cilium, depends_on)] if addons.cilium else []

    def rest(self, depends_on: Sequence[Resource]) -> list[Resource]:
        addons = self._plan.addons
        after = [*depends_on, *self._releases.values()]
        own: list[Resource] = []
        if addons.cilium:
            own += self._load_balancers(addons.cilium, after)
        if addons.csi:
            own += self._csi(addons.csi, after)
        if addons.metrics_server:
            own += self._metrics_server(addons.metrics_server, after)
        if addons.volcano:
            own += self._volcano(addons.volcano, after)
        # The user's charts may claim volumes, ask for addresses or hold Volcano jobs.
        charts = self._charts([*after, *own])
        self.register_outputs({})
        return own + charts

    def _release(
        self, name: str, chart: Chart, values: Input[Values], after: Sequence[Resource], chart_hooks: bool = True
    ) -> Resource:
        # `healthy` waits for every release at once, so Helm need only wait for those that hold up another.
        awaited = name != "cilium" and any(name in other.depends_on for other in self._plan.addons.charts.values())
        self._releases[name] = self._installer.release(
            name,
            chart,
            self._sources[name],
            Output.secret(values) if self._secret_values and chart.values else values,
            after,
            awaited=awaited,
            chart_hooks=chart_hooks,
        )
        return self._releases[name]

    def _cilium(self, chart: Cilium, after: Sequence[Resource]) -> Resource:
        after = self._installer.namespace(chart.namespace, after)
        first: list[Resource] = []
        if leaves := cilium.hubble_leaves(chart):
            issuer = Issuer(self._prefix, "hubble", self._children)
            for leaf in leaves.values():
                first.append(self._installer.tls_secret(leaf.secret, chart.namespace, issuer.issue(leaf), after))
        if self._gateway_crds:
            # Cilium's operator looks for the CRDs when it starts, and never again.
            crds = Chart(chart=self._gateway_crds.chart, namespace="kube-system", install_only=chart.install_only)
            first.append(self._installer.release(gateway.RELEASE, crds, self._gateway_crds, {}, after))
        return self._release("cilium", chart, cilium.values(self._plan, chart), [*after, *first])

    def _load_balancers(self, chart: Cilium, after: Sequence[Resource]) -> list[Resource]:
        needs = f"`kubectl -n {chart.namespace} logs deployment/cilium-operator`"
        objects = []
        for manifest in cilium.load_balancer_objects(self._plan, chart):
            opts = self._installer.once_accepted(PLURALS[manifest["kind"]], manifest, needs, self._plan.rollout.timeout)
            objects.append(self._installer.apply(manifest, after, opts))
        return objects

    def _csi(self, chart: Csi, after: Sequence[Resource]) -> list[Resource]:
        proxmox, authority = self._plan.proxmox, self._proxmox_authority
        if proxmox is None or self._csi_token is None:
            raise ValueError("the CSI driver needs Proxmox and a token")
        after = self._installer.namespace(chart.namespace, after)
        if authority:
            after.append(self._installer.apply(csi.authority_config_map(chart, authority), after))
        secret: Output[str] = Output.secret(self._csi_token)
        values = secret.apply(lambda token: csi.values(proxmox, chart, token, authority))
        release = self._release("proxmox-csi", chart, values, after)
        # Replacing a class leaves its volumes alone.
        immutable = ResourceOptions(replace_on_changes=["parameters", "provisioner", "reclaimPolicy"])
        return [release, *(self._installer.apply(item, [release], immutable) for item in csi.storage_classes(chart))]

    def _metrics_server(self, chart: Chart, after: Sequence[Resource]) -> list[Resource]:
        after = self._installer.namespace(chart.namespace, after)
        values: Input[Values] = metrics_server.values(chart, None)
        if leaf := metrics_server.leaf(chart):
            issuer = Issuer(self._prefix, "metrics-server", self._children)
            after.append(self._installer.tls_secret(leaf.secret, chart.namespace, issuer.issue(leaf), after))
            values = Output.unsecret(issuer.certificate).apply(lambda pem: metrics_server.values(chart, pem))
        return [self._release("metrics-server", chart, values, after)]

    def _volcano(self, chart: Volcano, after: Sequence[Resource]) -> list[Resource]:
        after = self._installer.namespace(chart.namespace, after)
        leaf = volcano.leaf(chart)
        data = Issuer(self._prefix, "volcano", self._children).issue(leaf)
        after.append(self._installer.tls_secret(leaf.secret, chart.namespace, data, after))
        values = Output.unsecret(data["tls.crt"]).apply(lambda pem: volcano.values(chart, pem))
        # The chart's only hook overwrites that Secret.
        resources = [release := self._release("volcano", chart, values, after, chart_hooks=False)]
        needs = f"`kubectl -n {chart.namespace} logs deployment/volcano-admission`"
        for queue in volcano.queues(chart):
            opts = self._installer.once_accepted("queues", queue, needs, self._plan.rollout.timeout)
            built_in = queue["metadata"]["name"] in volcano.BUILT_IN_QUEUES
            # A release that moves to another namespace takes its CRDs along, and with them every queue.
            own = ResourceOptions(retain_on_delete=built_in, replace_with=[release])
            resources.append(self._installer.apply(queue, [release], opts.merge(own)))
        return resources

    def _charts(self, after: Sequence[Resource]) -> list[Resource]:
        charts = self._plan.addons.charts
        for name in TopologicalSorter({name: chart.depends_on for name, chart in charts.items()}).static_order():
            if chart := charts.get(name):
                needed = [self._releases[other] for other in chart.depends_on]
                self._release(name, chart, chart.values, [*self._installer.namespace(chart.namespace, after), *needed])
        return [self._releases[name] for name in charts]
