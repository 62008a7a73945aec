"""kubeadm's own objects in the Kubernetes API."""

import secrets
import string
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import yaml

from kubewright.model.errors import KubewrightError
from kubewright.model.kubeadm_patches.merging import Document, merged
from kubewright.model.labels import CONTROL_PLANE
from kubewright.model.plan import Node
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.kubeadm.host import VERSION
from kubewright.operations.distributions.kubeadm.layout import CRI_SOCKET
from kubewright.operations.distributions.kubeadm.records import NONE, UNFINISHED
from kubewright.operations.reporting.progress import hide

SYSTEM = "/api/v1/namespaces/kube-system"
_CONFIG = f"{SYSTEM}/configmaps/kubeadm-config"
# On the kube-system namespace, from the start of an upgrade until CoreDNS and kube-proxy have followed it.
_ADDONS_DUE = "kubewright.io/addons-due"
# There too: a digest of the user's patches that kubeadm's ConfigMap holds.
PATCHES = "kubewright.io/kubeadm-patches"
_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"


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
        f"{SYSTEM}/secrets", {"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "stringData": fields}
    )
    try:
        yield f"{name}.{secret}"
    finally:
        with suppress(KubewrightError):  # must not hide why the join failed
            kube.delete(f"{SYSTEM}/secrets/{metadata['name']}")


def noted(kube: Kube, key: str) -> str:
    return str(kube.get(SYSTEM)["metadata"].get("annotations", {}).get(key, NONE))


def note(kube: Kube, key: str, value: str) -> None:
    kube.patch(SYSTEM, {"metadata": {"annotations": {key: None if value == NONE else value}}})


def _stored(kube: Kube) -> Document:
    return dict(yaml.safe_load(kube.get(_CONFIG)["data"]["ClusterConfiguration"]))


def _store(kube: Kube, config: Document) -> None:
    kube.patch(_CONFIG, {"data": {"ClusterConfiguration": yaml.safe_dump(config)}})


def _with_etcd(config: Document, tag: str | None) -> Document:
    return merged(config, {"etcd": {"local": {"imageTag": tag or None}}})


def publish(kube: Kube, config: Document, patches: str) -> None:
    """A control plane joins and upgrades by the cluster's configuration, so that must be its own by then.

    `patches` is their digest. While that stays the same, so do edits that were made by hand.
    """
    if noted(kube, PATCHES) != patches:
        stored = _stored(kube)
        config = _with_etcd(config, stored["etcd"]["local"].get("imageTag"))
        note(kube, PATCHES, UNFINISHED)
        _store(kube, config | {"kubernetesVersion": stored["kubernetesVersion"]})
        note(kube, PATCHES, patches)


def begin_upgrade(kube: Kube, version: str, etcd_tag: str, joining: bool = False) -> bool:
    """Whether this control plane is the first to go to `version`; if so, the cluster is made ready for it.

    `kubeadm upgrade apply` records the version itself, while a node that joins takes its own from that record.
    """
    config = _stored(kube)
    if config["kubernetesVersion"] == f"v{version}":
        return False
    note(kube, _ADDONS_DUE, version)
    # kubeadm has no flag for etcd's tag.
    _store(kube, _with_etcd(config, etcd_tag) | ({"kubernetesVersion": f"v{version}"} if joining else {}))
    return True


def addons_due(kube: Kube) -> bool:
    return noted(kube, _ADDONS_DUE) != NONE


def runs(reported: str, version: str) -> bool:
    return VERSION.findall(reported)[:1] == [version]


def clear_for_addons(kube: Kube, version: str, planned: Collection[str]) -> bool:
    """Whether the planned nodes and all control planes have the version.

    kubeadm skips the add-ons, and succeeds, while it sees an API server's pod of another. A node that was removed or
    rebuilt leaves such a pod for up to a minute, so that goes here.
    """
    for name, node in kube.nodes().items():
        counts = name in planned or CONTROL_PLANE in node["metadata"].get("labels", {})
        if counts and not runs(node["status"]["nodeInfo"]["kubeletVersion"], version):
            return False
    for pod in kube.items(f"{SYSTEM}/pods?labelSelector=component=kube-apiserver"):
        if not runs(pod["spec"]["containers"][0]["image"].rpartition(":")[2], version):
            kube.delete(f"{SYSTEM}/pods/{pod['metadata']['name']}?gracePeriodSeconds=0")
    return True


def addons_done(kube: Kube) -> None:
    note(kube, _ADDONS_DUE, NONE)


def aimed_at(kubeconfig: str, server: str) -> str | None:
    """The kubeconfig with that server, or None if it has it already."""
    config = yaml.safe_load(kubeconfig)
    if (cluster := config["clusters"][0]["cluster"])["server"] == server:
        return None
    cluster["server"] = server
    return yaml.safe_dump(config)


def move_endpoint(kube: Kube, endpoint: str) -> None:
    """For the nodes that join from now on. A kubelet takes its server from cluster-info, not from the join's file."""
    if (config := _stored(kube)).get("controlPlaneEndpoint") != endpoint:
        _store(kube, config | {"controlPlaneEndpoint": endpoint})
    if moved := aimed_at(kube.get(_INFO)["data"]["kubeconfig"], f"https://{endpoint}"):
        kube.patch(_INFO, {"data": {"kubeconfig": moved}})


def mark(kube: Kube, node: Node) -> None:
    """What kubeadm put on the Node object when it joined, and needs there to upgrade it."""
    roles = (CONTROL_PLANE, "node.kubernetes.io/exclude-from-external-load-balancers")
    metadata = {
        "annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": CRI_SOCKET},
        "labels": dict.fromkeys(roles if node.is_control_plane else (), ""),
    }
    kube.patch(f"/api/v1/nodes/{node.name}", {"metadata": metadata})
