"""The components that make each node's machine config."""

from pkgutil import resolve_name

from pulumi import ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.machine_config.base import MachineConfig
from kubewright.components.machine_config.kubeadm import KubeadmMachineConfig, KubeadmMachineConfigArgs
from kubewright.components.machine_config.talos import TalosMachineConfig, TalosMachineConfigArgs

__all__ = ["KubeadmMachineConfig", "KubeadmMachineConfigArgs", "TalosMachineConfig", "TalosMachineConfigArgs"]


def machine_config_for(context: ClusterContext, opts: ResourceOptions) -> MachineConfig | None:
    name = context.plan.distribution_spec.machine_config
    return resolve_name(name)(context.name, context, opts) if name else None
