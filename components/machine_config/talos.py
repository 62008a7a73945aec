"""Talos's machine configs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Required, TypedDict

from pulumi import Input, Output, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machine_config import arguments
from kubewright.components.machine_config.base import MachineConfig
from kubewright.model.errors import FixableError
from kubewright.model.identity import Identity
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source


class PoolTalos(TypedDict, total=False):
    extensions: arguments.Texts
    kernelArgs: arguments.Texts
    patches: Input[Sequence[arguments.Document | Sequence[arguments.Document]]]


class ClusterTalos(PoolTalos, total=False):
    version: Required[Input[str]]
    factory: Input[str]


class TalosCluster(arguments.ClusterSection, total=False):
    talos: Required[ClusterTalos]
    registryMirrors: Input[Mapping[str, arguments.Texts]]
    apiNames: arguments.Texts
    ntp: arguments.Texts
    proxy: Input[Mapping[str, Input[str] | arguments.Texts]]
    trustedCAs: arguments.Texts
    registryCredentials: Input[Mapping[str, Input[Mapping[str, Input[str]]]]]


class TalosNetwork(arguments.NetworkSection, total=False):
    vip: Input[str]


class TalosPool(arguments.PoolSection, total=False):
    talos: PoolTalos


@dataclass(frozen=True)
class TalosMachineConfigArgs:
    """As the stack file's sections of these names."""

    cluster: Input[TalosCluster]
    network: Input[TalosNetwork]
    pools: Input[Mapping[str, TalosPool]]
    identity: Input[str] | None = None
    """A secrets bundle from `talosctl gen secrets`, in place of a new one."""


class TalosMachineConfig(MachineConfig):
    """Each node's Talos machine config. Outside a Cluster it needs talosctl, which makes and validates them."""

    distribution = "talos"
    sections = arguments.Sections(TalosCluster, TalosNetwork, TalosPool)

    talosconfig: Output[str] | None
    """Secret."""

    def __init__(
        self, name: str, args: TalosMachineConfigArgs | ClusterContext, opts: ResourceOptions | None = None
    ) -> None:
        super().__init__("TalosMachineConfig", name, args, opts)
        if not self._in_cluster:
            self.talosconfig = self._identity.talosconfig

    def _source(self, plan: Plan, node: Node) -> Source:
        from kubewright.operations.distributions.talos.machine_config import source

        return source(plan, node)

    def _render(self, source: Source, node: Node, identity: Identity) -> str:
        from kubewright.operations.distributions.talos.machine_config import generate
        from kubewright.operations.distributions.talos.talosctl import Failure
        from kubewright.operations.distributions.talos.verdict import judge

        try:
            config = generate(source, node, identity)
            config.validate()
        except Failure as failure:
            verdict = judge(source, node, identity)
            raise (FixableError(*verdict.told(self._plan, node)) if verdict else failure) from None
        return config.text
