"""Volumes for a cluster on Proxmox that was made elsewhere. Set the secrets `kubeconfig` and `token`."""

import pulumi

from kubewright.components import ProxmoxCsi, ProxmoxCsiArgs

config = pulumi.Config()
csi = ProxmoxCsi(
    "lab",
    ProxmoxCsiArgs(
        kubeconfig=config.require_secret("kubeconfig"),
        version="0.5.9",
        endpoint="https://pve1.example.org:8006",
        token=config.require_secret("token"),
        region="lab",
        storage_classes={"fast": {"storage": "local-zfs", "default": True}},
    ),
)
pulumi.export("storageClass", csi.storage_classes["fast"])
