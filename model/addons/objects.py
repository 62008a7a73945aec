"""Objects that any release may need beside it."""

from typing import Any, NamedTuple

from kubewright.model.addons.values import Values
from kubewright.model.plan import Addons

SYSTEM_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


class Leaf(NamedTuple):
    secret: str  # the name of the Secret that holds the certificate
    names: tuple[str, ...]  # the first is also the common name
    uses: tuple[str, ...]

    @classmethod
    def for_service(cls, secret: str, service: str, namespace: str) -> "Leaf":
        return cls(secret, (service, f"{service}.{namespace}", f"{service}.{namespace}.svc"), ("server_auth",))

    def manifest(self, namespace: str, data: Any) -> Values:
        fields = {"type": "kubernetes.io/tls", "stringData": data}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.secret, "namespace": namespace},
        } | fields


def namespace(addons: Addons, name: str) -> Values | None:
    """None for one that every cluster has."""
    metadata: Values = {"name": name}
    on_the_host = [addons.cilium, addons.csi, *(chart for chart in addons.releases().values() if chart.privileged)]
    if any(chart and chart.namespace == name for chart in on_the_host):
        metadata["labels"] = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "warn")}
    return None if name in SYSTEM_NAMESPACES else {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
