"""The Pulumi program: stack config in, outputs out."""

import pulumi
from pulumi.runtime import config as runtime_config

from kubewright.stacks.cluster import Cluster


def main() -> None:
    # The SDK has no public way to list keys, and a misspelt one must not go unnoticed.
    config = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    cluster = Cluster("cluster", config, [key for key in config if runtime_config.is_config_secret(key)])
    outputs = {
        "kubeconfig": cluster.kubeconfig,
        "talosconfig": cluster.talosconfig,
        "endpoint": cluster.endpoint,
        "nodes": cluster.nodes,
    }
    for name, value in outputs.items():
        if value is not None:
            pulumi.export(name, value)
