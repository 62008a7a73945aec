"""The components that make each node's machine config."""

from pulumi import ComponentResource, ResourceOptions

from kubewright.components.context import ClusterContext


def machine_config_for(context: ClusterContext, opts: ResourceOptions) -> ComponentResource | None:
    return None
