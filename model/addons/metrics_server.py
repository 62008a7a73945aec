"""metrics-server's values and serving certificate."""

from kubewright.model.addons.objects import Leaf
from kubewright.model.addons.values import Values, lookup, placement
from kubewright.model.merge import merge
from kubewright.model.plan import Chart

SECRET = "metrics-server-tls"


def leaf(chart: Chart) -> Leaf | None:
    """None when the user has chosen another source for the certificate."""
    if lookup(chart.values, "tls.type"):
        return None
    return Leaf.for_service(SECRET, lookup(chart.values, "fullnameOverride", "metrics-server"), chart.namespace)


def values(chart: Chart, authority: str | None) -> Values:
    # In `defaultArgs`, so that the user's `args` add to them.
    own: Values = {
        "defaultArgs": [
            "--cert-dir=/tmp",
            "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
            "--kubelet-use-node-status-port",
            "--metric-resolution=15s",
            # Kubelets sign their own serving certificates, on Talos and with kubeadm alike.
            "--kubelet-insecure-tls",
        ]
    }
    if authority:
        own |= {
            "fullnameOverride": "metrics-server",
            "tls": {"type": "existingSecret", "existingSecret": {"name": SECRET, "lookup": False}},
            "apiService": {"insecureSkipTLSVerify": False, "caBundle": authority},
        }
    return merge(own, placement(chart, ""), chart.values)
