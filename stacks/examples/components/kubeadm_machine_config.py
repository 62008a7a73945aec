"""kubeadm configs for machines that were made elsewhere."""

import pulumi

from kubewright.components import KubeadmMachineConfig, KubeadmMachineConfigArgs

kubeadm = KubeadmMachineConfig(
    "lab",
    KubeadmMachineConfigArgs(
        cluster={"name": "lab", "kubernetesVersion": "1.34.3", "cloudInit": {"timezone": "UTC"}},
        network={"subnet": "192.0.2.0/24", "gateway": "192.0.2.1"},
        pools={
            "control": {"role": "control-plane", "count": 1, "firstAddress": "192.0.2.11"},
            "work": {"role": "worker", "count": 2, "firstAddress": "192.0.2.21", "labels": {"tier": "batch"}},
        },
    ),
)
pulumi.export("configs", kubeadm.configs)
pulumi.export("cloudConfigs", kubeadm.cloud_configs)
pulumi.export("networkConfigs", kubeadm.network_configs)
pulumi.export("kubeconfig", kubeadm.kubeconfig)
