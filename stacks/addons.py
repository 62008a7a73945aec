"""A cluster's add-ons, composed from the components."""

from collections.abc import Sequence

from pulumi import Output, Resource, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machines.base import Backend
from kubewright.model.plan import Plan


class ClusterAddons:
    """The stage `network` -> Cilium -> (the nodes join) -> load balancers, CSI, metrics-server, Volcano -> `last`

    Call `network`, then `rest`: nodes need the first to become Ready, and the second needs Ready nodes.
    """

    def __init__(
        self,
        name: str,
        plan: Plan,
        kubeconfig: Output[str],
        cluster_id: Output[str],
        csi_token: Output[str] | None,
        secret_values: bool,
        parent: Resource,
    ) -> None:
        from kubewright.components.addons import Addons, Cilium, ProxmoxCsi  # the Kubernetes SDK is slow to import

        # `deleted_with` lets destroy skip the API, while an add-on that leaves the config is still uninstalled.
        opts = ResourceOptions(parent=parent, deleted_with=parent)
        self._cluster_id, self._csi_token = cluster_id, csi_token
        self._others = Addons(name, plan, kubeconfig, secret_values, opts)
        self._installer = self._others.installer
        self._cilium = Cilium(name, self._installer, opts) if plan.addons.cilium else None
        self._csi = ProxmoxCsi(name, self._installer, opts) if plan.addons.csi else None

    def network(self, depends_on: Sequence[Resource]) -> list[Resource]:
        self._installer.connect(self._cluster_id, depends_on)
        first = self._others.charts(depends_on, "network")
        self._cni = first + ([self._cilium.install([*depends_on, *first])] if self._cilium else [])
        return self._cni

    def rest(self, depends_on: Sequence[Resource]) -> list[Resource]:
        after = [*depends_on, *self._cni]
        built_in = [
            *(self._cilium.load_balancers(after) if self._cilium else []),
            *(self._csi.install(self._csi_token, after) if self._csi and self._csi_token else []),
            *self._others.metrics_server(after),
            *self._others.volcano(after),
        ]
        # The user's charts may claim volumes, ask for addresses or hold Volcano jobs.
        return built_in + self._others.charts([*after, *built_in])


def addons_for(context: ClusterContext, backend: Backend, parent: Resource) -> ClusterAddons | None:
    plan, identity = context.plan, context.identity
    if identity.kubeconfig_for_runs is None or not plan.addons.releases():
        return None
    csi_token = None
    if plan.addons.csi:
        given = context.credentials.csi_token
        csi_token = Output.secret(given) if given else backend.csi_token(parent)
    secret = "kubewright:addons" in context.secret_keys
    kubeconfig = identity.kubeconfig_for_runs
    return ClusterAddons(context.name, plan, kubeconfig, identity.cluster_id, csi_token, secret, parent)
