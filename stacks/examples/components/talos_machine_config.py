"""Talos configs for machines that were made elsewhere."""

import pulumi

from kubewright.components import TalosMachineConfig, TalosMachineConfigArgs

talos = TalosMachineConfig(
    "lab",
    TalosMachineConfigArgs(
        cluster={
            "name": "lab",
            "kubernetesVersion": "1.34.3",
            "talos": {"version": "1.12.6", "patches": [{"machine": {"install": {"disk": "/dev/sda"}}}]},
        },
        network={"subnet": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
        pools={
            "control": {"role": "control-plane", "count": 1, "firstAddress": "192.0.2.11"},
            "work": {
                "role": "worker",
                "count": 2,
                "firstAddress": "192.0.2.21",
                "nodes": {"lab-work-1": {"mac": "52:54:00:12:34:56"}},
            },
        },
    ),
)
pulumi.export("nodes", talos.nodes)
pulumi.export("configs", talos.configs)
pulumi.export("talosconfig", talos.talosconfig)
pulumi.export("kubeconfig", talos.kubeconfig)
