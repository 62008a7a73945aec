"""Cilium in a cluster that was made elsewhere: `pulumi config set --secret kubeconfig < admin.conf`."""

import pulumi

from kubewright.components import Cilium, CiliumArgs

cilium = Cilium(
    "lab",
    CiliumArgs(
        kubeconfig=pulumi.Config().require_secret("kubeconfig"),
        version="1.20.2",
        endpoint="https://192.0.2.10:6443",
        load_balancers=["192.0.2.200-192.0.2.220"],
        values={"hubble": {"ui": {"enabled": True}}},
    ),
)
pulumi.export("hubbleCa", cilium.hubble_ca)
