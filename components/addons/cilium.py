"""Cilium, with certificates that stay the same from run to run, the Gateway API's CRDs and an address pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi import ComponentResource, Input, Output, Resource, ResourceOptions

from kubewright.components.addons import gateway, sources
from kubewright.components.addons.arguments import Arguments, ReleaseArgs
from kubewright.components.addons.installer import Installer
from kubewright.model import addon_rules
from kubewright.model.addons import cilium
from kubewright.model.addons.load_balancers import PLURALS
from kubewright.model.errors import ConfigError
from kubewright.model.plan import Chart, Plan, Rollout
from kubewright.model.planner import load_balancers as pools
from kubewright.model.planner.network import ranges
from kubewright.model.specs import DISTRIBUTIONS

KEYS = {
    "distribution": "cluster.distribution",
    "endpoint": "cluster.endpoint",
    "pods": "network.pods",
    "node_mask": "network.nodeMask",
    "load_balancers": "network.loadBalancers",
    "bgp": "network.bgp",
    "timeout": "rollout.timeout",
}


@dataclass(kw_only=True, repr=False)
class CiliumArgs(ReleaseArgs):
    distribution: Input[str] | None = None
    """`talos`, or `kubeadm` for any ordinary Linux, which is the default."""
    endpoint: Input[str] | None = None
    """Where nodes reach the API without a Service. Required, except on Talos, which has KubePrism."""
    pods: Input[Sequence[Input[str]]] | None = None
    """The cluster's pod ranges, one per family."""
    node_mask: Input[Mapping[str, Input[int]]] | None = None
    """How those are split between nodes, such as {"ipv4": 24}."""
    load_balancers: Input[Sequence[Input[str]] | Mapping[str, Any]] | None = None
    """Free addresses for LoadBalancer Services, each a range or a CIDR block, which is used whole. Or pools by name."""
    bgp: Input[Mapping[str, Any]] | None = None
    """As `network.bgp`. Peers must be on the nodes' own network."""
    hubble: Input[bool] | None = None
    gateway_api: Input[bool] | None = None
    gateway_crds: Input[str] | None = None
    timeout: Input[str | int] | None = None
    """How long the address pool waits for Cilium's operator to register its CRD."""


class Cilium(ComponentResource):
    """Installs Cilium into the cluster of a kubeconfig.

    `Cluster` gives its Installer in place of the arguments, and calls the two stages itself: its nodes join between.
    """

    namespace: Output[str]
    version: Output[str]
    """The chart's."""
    hubble_ca: Output[str] | None = None
    """The PEM certificate that Hubble's clients trust. None if this component issues none."""

    def __init__(self, name: str, args: CiliumArgs | Installer, opts: ResourceOptions | None = None) -> None:
        if isinstance(args, Installer):
            self._read_files(args.plan)
            super().__init__("kubewright:index:Cilium", name, None, opts)
            self._installer = args.lent_to(self)
            return
        arguments = Arguments(name, "cilium", args, KEYS)
        with arguments.checking():
            self._read_files(plan := _plan(arguments))
        super().__init__("kubewright:index:Cilium", name, None, opts)
        self._installer = arguments.installer(self, plan, opts)
        self.load_balancers([self.install([])])

    def _read_files(self, plan: Plan) -> None:
        assert plan.addons.cilium
        self._plan, self._chart = plan, plan.addons.cilium
        self._source, self._gateway_crds = sources.locate("cilium", self._chart), gateway.chart(self._chart)

    def install(self, after: Sequence[Resource]) -> Resource:
        installer, chart = self._installer, self._chart
        after = installer.namespace(chart.namespace, after)
        first: list[Resource] = []
        if leaves := cilium.hubble_leaves(chart):
            issuer = installer.issuer("hubble")
            first += [
                installer.tls_secret(leaf, chart.namespace, issuer.issue(leaf), after) for leaf in leaves.values()
            ]
            self.hubble_ca = Output.unsecret(issuer.certificate)
        if self._gateway_crds:
            # Cilium's operator looks for the CRDs when it starts, and never again.
            crds = Chart(chart=self._gateway_crds.chart, namespace="kube-system", install_only=chart.install_only)
            first.append(installer.release(gateway.RELEASE, crds, self._gateway_crds, {}, after))
        release = installer.release("cilium", chart, self._source, cilium.values(self._plan, chart), [*after, *first])
        self.namespace, self.version = release.namespace.apply(str), release.version.apply(str)
        return release

    def load_balancers(self, after: Sequence[Resource]) -> list[Resource]:
        needs = f"`kubectl -n {self._chart.namespace} logs deployment/cilium-operator`"
        objects: list[Resource] = [
            self._installer.apply(item, after, self._installer.once_accepted(PLURALS[item["kind"]], item, needs))
            for item in cilium.load_balancer_objects(self._plan, self._chart)
        ]
        self.register_outputs({"namespace": self.namespace, "version": self.version, "hubbleCa": self.hubble_ca})
        return objects


def _plan(arguments: Arguments) -> Plan:
    draft = arguments.read({"cluster": {"distribution": "kubeadm"}})
    cluster, given = draft.config.cluster, draft.config.network
    spec = DISTRIBUTIONS[cluster.distribution]
    talos = spec.api_proxy
    if not spec.kubernetes:
        raise ConfigError([f"distribution: {cluster.distribution} is not one that runs Cilium; use talos or kubeadm"])
    problems = list(pools.problems(draft))
    if talos and cluster.endpoint:
        problems.append("endpoint: has no effect on Talos, where Cilium goes through KubePrism; remove it")
    if not talos and not cluster.endpoint:
        problems.append("endpoint: is missing; say where nodes reach the API, such as https://192.0.2.10:6443")
    if len({each.version for each in given.pods}) < len(given.pods):
        problems.append("pods: repeat a family; give at most one IPv4 and one IPv6 range")
    network = {
        "pods": [str(each) for each in ranges(draft, "pods")],
        "node_mask4": given.node_mask.ipv4,
        "node_mask6": given.node_mask.ipv6,
    } | pools.fields(draft)
    timeout = Rollout(timeout=draft.config.rollout.timeout)
    # Talos by default forwards CoreDNS's queries to the host, and BPF host routing never delivers those.
    values = {"bpf": {"hostLegacyRouting": True}} if talos else {}
    plan = arguments.plan(draft, values, network, endpoint=cluster.endpoint, rollout=timeout)
    if problems := [*problems, *(mistake.message for mistake in addon_rules.mistakes(plan))]:
        raise ConfigError(problems)
    return plan
