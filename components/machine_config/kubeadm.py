"""kubeadm's configuration, and the cloud-config that goes with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from pulumi import Input, Output, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machine_config import arguments
from kubewright.components.machine_config.base import MachineConfig
from kubewright.model import cloud_init, placeholders
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source


class KubeadmSection(TypedDict, total=False):
    patches: Input[Sequence[arguments.Document]]
    files: Input[Mapping[str, Input[str]]]


class KubeadmCluster(arguments.ClusterSection, total=False):
    apiNames: arguments.Texts
    kubeadm: KubeadmSection
    sshKeys: arguments.Texts
    cloudInit: arguments.Document


@dataclass(frozen=True)
class KubeadmMachineConfigArgs:
    """As the stack file's sections of these names."""

    cluster: Input[KubeadmCluster]
    network: Input[arguments.NetworkSection]
    pools: Input[Mapping[str, arguments.PoolSection]]
    identity: Input[str] | None = None
    """YAML that maps ca.crt, ca.key and so on to their PEM text, in place of new authorities."""


class KubeadmMachineConfig(MachineConfig):
    """Each node's file for `kubeadm init` (the first control plane) or `kubeadm join` (all others)."""

    distribution = "kubeadm"
    sections = arguments.Sections(KubeadmCluster, arguments.NetworkSection, arguments.PoolSection)

    cloud_configs: Output[dict[str, str]]
    """Secret. By node: user data that writes its config and keys, and runs kubeadm."""
    network_configs: Output[dict[str, str]]
    """By node: cloud-init's network config."""

    def __init__(
        self, name: str, args: KubeadmMachineConfigArgs | ClusterContext, opts: ResourceOptions | None = None
    ) -> None:
        super().__init__("KubeadmMachineConfig", name, args, opts)
        if not self._in_cluster:
            self.cloud_configs = self._for_each(self._cloud_config)
            cards = {node.name: cloud_init.network_config(self._plan, node) for node in self._plan.nodes}
            self.network_configs = self._given.output(cards)

    def _source(self, plan: Plan, node: Node) -> Source:
        from kubewright.operations.distributions.kubeadm.machine_config import source

        return source(plan, node)

    def _also_shown(self, plan: Plan, node: Node) -> Source:
        if self._in_cluster:
            return {"cloud-config, for new machines": placeholders.cloud_config(plan, node)}
        from kubewright.components.machine_config.kubeadm_unattended import users_cloud_config

        return {"cloud-config": users_cloud_config(plan, node)}

    def _render(self, source: Source, node: Node, identity: Identity) -> str:
        from kubewright.components.machine_config.kubeadm_unattended import unattended

        return unattended(source, self._plan, node, identity)

    def _cloud_config(self, source: Source, node: Node, identity: Identity) -> str:
        from kubewright.components.machine_config.kubeadm_unattended import unattended_cloud_config

        return unattended_cloud_config(self._render(source, node, identity), self._plan, node, identity)
