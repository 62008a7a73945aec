"""kubeadm's own objects in the Kubernetes API."""

import secrets
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import yaml

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.kubeadm.layout import CRI_SOCKET
from kubewright.operations.reporting.progress import hide

_SYSTEM = "/api/v1/namespaces/kube-system"
_CONFIG = f"{_SYSTEM}/configmaps/kubeadm-config"
# On the kube-system namespace, from the start of an upgrade until CoreDNS and kube-proxy have followed it.
_ADDONS_DUE = "kubewright.io/addons-due"


@contextmanager
def join_token(kube: Kube, node: Node, seconds: int) -> Iterator[str]:
    """A bootstrap token for one join. If the step is killed, it expires."""
    name, secret = ("".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(n)) for n in (6, 16))
    hide(secret)
    expiry = datetime.now(UTC) + timedelta(seconds=seconds, minutes=10)  # the control plane's clock may run ahead
    fields = {
        "description": f"Kubewright: joining {node.name}",
        "token-id": name,
        "token-secret": secret,
        "expiration": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    metadata = {"name": f"bootstrap-token-{name}"}
    kube.post(
        f"{_SYSTEM}/secrets", {"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "stringData": fields}
    )
    try:
        yield f"{name}.{secret}"
    finally:
        with suppress(KubewrightError):  # must not hide why the join failed
            kube.delete(f"{_SYSTEM}/secrets/{metadata['name']}")


def begin_upgrade(kube: Kube, version: str, etcd_tag: str) -> bool:
    """Whether this control plane is the first to go to `version`; if so, the cluster is made ready for it."""
    config = yaml.safe_load(kube.get(_CONFIG)["data"]["ClusterConfiguration"])
    if config["kubernetesVersion"] == f"v{version}":
        return False
    kube.patch(_SYSTEM, {"metadata": {"annotations": {_ADDONS_DUE: version}}})
    etcd = config["etcd"]["local"]
    if etcd.pop("imageTag", "") != etcd_tag:  # kubeadm has no flag for it
        etcd |= {"imageTag": etcd_tag} if etcd_tag else {}
        kube.patch(_CONFIG, {"data": {"ClusterConfiguration": yaml.safe_dump(config)}})
    return True


def addons_due(kube: Kube) -> bool:
    return _ADDONS_DUE in kube.get(_SYSTEM)["metadata"].get("annotations", {})


def addons_done(kube: Kube) -> None:
    kube.patch(_SYSTEM, {"metadata": {"annotations": {_ADDONS_DUE: None}}})


def mark(kube: Kube, node: Node) -> None:
    """What kubeadm put on the Node object when it joined, and needs there to upgrade it."""
    roles = ("node-role.kubernetes.io/control-plane", "node.kubernetes.io/exclude-from-external-load-balancers")
    metadata = {
        "annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": CRI_SOCKET},
        "labels": dict.fromkeys(roles if node.is_control_plane else (), ""),
    }
    kube.patch(f"/api/v1/nodes/{node.name}", {"metadata": metadata})
