"""kubeadm's configuration files and a control plane's keys, rendered from the Plan."""

import base64
import hashlib
from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any
from urllib.parse import urlsplit

import yaml
from cryptography.hazmat.primitives import serialization

from kubewright.model import endpoint
from kubewright.model.identity import Identity
from kubewright.model.kubeadm_patches.merging import CLUSTER, COMPONENTS, KUBELET, PROXY, merged, of_kind
from kubewright.model.plan import API_PORT, Node, NodeKubeadm, Plan
from kubewright.model.templates import Source
from kubewright.operations.distributions.kubeadm import layout

Document = dict[str, Any]

# The only preflight checks that are skipped, each with its reason.
SKIPPED_EVERYWHERE = {
    "NumCPU": "a node's size is the stack file's choice",
    "Mem": "a machine of 2 GB shows less than that to its kernel",
}
SKIPPED_IN_CONTAINERS = {"SystemVerification": "a container sees neither its host's kernel config nor its modules"}
SKIPPED_IN_RESTORE = {"DirAvailable--var-lib-etcd": "the snapshot's data is put there first"}
SKIPPED_IN_UPGRADE = {
    "CreateJob": "its image may be on no node yet, and the rollout has its own health gate",
    "ControlPlaneNodesReady": "a dead control plane may be about to leave, and the rollout has checked the others",
}


def addresses(plan: Plan, node: Node) -> list[str]:
    """The primary family's first: the API server and the kubelet insist on that."""
    both = [node.address, node.address6] if node.address6 else [node.address]
    return both[::-1] if ":" in plan.network.services[0] else both


def api_endpoint(plan: Plan) -> str:
    """Where nodes reach the API. The VIP wins over a name, which would make them depend on DNS."""
    if plan.network.vip:
        return f"{plan.network.vip}:{API_PORT}"
    url = urlsplit(plan.endpoint or "")
    return url.netloc if url.port else f"{url.netloc}:443"


def api_names(plan: Plan, node: Node) -> list[str]:
    return list(dict.fromkeys((*addresses(plan, node), *endpoint.shared_names(plan))))


def source(plan: Plan, node: Node) -> Source:
    """What the functions below finish, with that which only the machine or the moment can tell."""
    joining = _kind("JoinConfiguration") | {
        "discovery": {"file": {"kubeConfigPath": layout.DISCOVERY}},
        "nodeRegistration": _registration(plan, node),
        "timeouts": _timeouts(plan),
    }
    # Add-ons follow once every node has the new version's images.
    common = {"ignorePreflightErrors": [*_skipped(plan), *SKIPPED_IN_UPGRADE], "skipPhases": ["addon"]}
    # Forced, or kubeadm refuses to resume while API servers differ in version.
    first = {"kubernetesVersion": f"v{node.kubernetes_version}", "forceUpgrade": True}
    upgrading = _kind("UpgradeConfiguration") | {"apply": first, "node": common, "timeouts": _timeouts(plan)}
    found: Source = {"join": joining, "upgrade": upgrading}
    if node.is_control_plane:
        joining["controlPlane"] = {"localAPIEndpoint": _local_endpoint(plan, node)}
        own = node.kubeadm or NodeKubeadm()
        proxy = [merged(_proxy(plan), of_kind(own.patches, PROXY))] if plan.has_kube_proxy else []
        cluster = _with_mounts(merged(_cluster(plan, node), of_kind(own.patches, CLUSTER)), own.files)
        # The kubelet's patches are in each node's drop-in, since kubeadm keeps one configuration for all.
        found["init"] = [_init(plan, node), cluster, _kubelet(), *proxy]
        found["certificates"] = {"apiServer": api_names(plan, node), "etcd": addresses(plan, node)}
    return found


def init(given: Source, etcd_tag: str, restoring: bool = False) -> str:
    own, cluster, *others = deepcopy(given["init"])
    own["nodeRegistration"]["ignorePreflightErrors"] += list(SKIPPED_IN_RESTORE) if restoring else []
    cluster["etcd"]["local"] |= {"imageTag": etcd_tag} if etcd_tag else {}
    return _dump(own, cluster, *others)


def one(given: Source, kind: str) -> Document:
    """Of a control plane's documents."""
    return dict(next(document for document in given["init"] if document["kind"] == kind))


def trial(plan: Plan, patches: Sequence[Document]) -> str:
    """For kubeadm to judge these patches by."""
    node = plan.control_planes[0]
    ours = (_cluster(plan, node), _kubelet(), _proxy(plan))
    patched = (merged(it, of_kind(patches, kind)) for it, kind in zip(ours, (CLUSTER, KUBELET, PROXY), strict=True))
    return _dump(_init(plan, node), *patched)


def certificates(given: Source, folder: str = "") -> str:
    """For issuing one control plane's certificates. Its names stay out of the configuration that the cluster keeps."""
    own, cluster, *_ = deepcopy(given["init"])
    cluster["apiServer"]["certSANs"] = given["certificates"]["apiServer"]
    cluster["etcd"]["local"]["serverCertSANs"] = given["certificates"]["etcd"]
    cluster |= {"certificatesDir": folder} if folder else {}
    return _dump(own, cluster)


def join(given: Source) -> str:
    return _dump(given["join"])


def upgrade(given: Source) -> str:
    """The first control plane does all that any node does, and more."""
    document = given["upgrade"]
    return _dump(document | {"apply": document["node"] | document["apply"]})


def discovery(plan: Plan, identity: Identity, token: str) -> str:
    """Secret. Tells a joining node whom to trust, and lets it ask for its own certificate."""
    authority = base64.b64encode(identity.kubernetes.certificate.encode()).decode()
    cluster = {"server": f"https://{api_endpoint(plan)}", "certificate-authority-data": authority}
    return _dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "kubernetes", "cluster": cluster}],
            "users": [{"name": "bootstrap", "user": {"token": token}}],
            "contexts": [{"name": "bootstrap", "context": {"cluster": "kubernetes", "user": "bootstrap"}}],
            "current-context": "bootstrap",
        }
    )


def control_plane_keys(identity: Identity) -> dict[str, str]:
    """Secret. What all control planes share, by path."""
    files = {}
    authorities = {"ca": identity.kubernetes, "etcd/ca": identity.etcd, "front-proxy-ca": identity.front_proxy}
    for name, authority in authorities.items():
        files[f"{layout.PKI}/{name}.crt"] = authority.certificate
        files[f"{layout.PKI}/{name}.key"] = authority.key
    public = serialization.load_pem_private_key(identity.service_account_key.encode(), None).public_key()
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    files[f"{layout.PKI}/sa.key"] = identity.service_account_key
    files[f"{layout.PKI}/sa.pub"] = public.public_bytes(serialization.Encoding.PEM, form).decode()
    key = {"name": "key1", "secret": base64.b64encode(identity.derive("kubeadm/secretbox")).decode()}
    files[layout.ENCRYPTION] = _dump(
        {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [key]}}, {"identity": {}}]}],
        }
    )
    return files


def _init(plan: Plan, node: Node) -> Document:
    return _kind("InitConfiguration") | {
        "bootstrapTokens": [{"ttl": "1s"}],  # kubeadm insists on making one; each join gets its own
        "localAPIEndpoint": _local_endpoint(plan, node),
        "nodeRegistration": _registration(plan, node),
        "timeouts": _timeouts(plan),
    }


def _cluster(plan: Plan, node: Node) -> Document:
    network = plan.network
    masks = {
        "node-cidr-mask-size-ipv6" if ":" in pods else "node-cidr-mask-size-ipv4": str(
            network.node_mask6 if ":" in pods else network.node_mask4
        )
        for pods in network.pods
    }
    etcd: Document = {}
    if ":" in network.services[0]:  # etcd would listen on IPv6 alone, and the steps come by IPv4
        etcd["extraArgs"] = _arguments({"listen-client-urls": "https://0.0.0.0:2379"})
    api_server = {
        "encryption-provider-config": layout.ENCRYPTION,
        # Otherwise open watches keep a stopping API server alive until it is killed, half a minute later.
        "shutdown-watch-termination-grace-period": "2s",
    }
    return _kind("ClusterConfiguration") | {
        "clusterName": plan.name,
        "kubernetesVersion": f"v{node.kubernetes_version}",
        "controlPlaneEndpoint": api_endpoint(plan),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"podSubnet": ",".join(network.pods), "serviceSubnet": ",".join(network.services)},
        "apiServer": {"extraArgs": _arguments(api_server)},
        "controllerManager": {"extraArgs": _arguments(masks)},
        "etcd": {"local": etcd},
        "proxy": {"disabled": not plan.has_kube_proxy},
    }


def _with_mounts(cluster: Document, files: Collection[str]) -> Document:
    """A pod gets each of the user's files that a flag of its names, unless the user has mounted it."""
    for name in COMPONENTS:
        section = cluster.get(name, {})
        mounted = tuple(f"{volume['mountPath'].rstrip('/')}/" for volume in section.get("extraVolumes", ()))
        named = dict.fromkeys(flag["value"] for flag in section.get("extraArgs", ()) if flag["value"] in files)
        volumes = [
            {"name": f"file-{hashlib.sha256(path.encode()).hexdigest()[:8]}", "hostPath": path, "mountPath": path}
            | {"readOnly": True, "pathType": "File"}
            for path in named
            if not f"{path}/".startswith(mounted)
        ]
        cluster = merged(cluster, {name: {"extraVolumes": volumes}}) if volumes else cluster
    return cluster


def _kubelet() -> Document:
    """What differs between nodes is in each one's drop-in."""
    return {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd"}


def _proxy(plan: Plan) -> Document:
    document: Document = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
    if plan.backend_spec.containers:  # zero leaves these sysctls alone; they are the host's
        document["conntrack"] = {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}
    return document


def _registration(plan: Plan, node: Node) -> Document:
    return {
        "name": node.name,
        "criSocket": layout.CRI_SOCKET,
        "taints": [],  # the kubelet registers with the Plan's; without this, kubeadm would add its own
        "ignorePreflightErrors": _skipped(plan),
    }


def _skipped(plan: Plan) -> list[str]:
    return [*SKIPPED_EVERYWHERE, *(SKIPPED_IN_CONTAINERS if plan.backend_spec.containers else ())]


def _local_endpoint(plan: Plan, node: Node) -> Document:
    return {"advertiseAddress": addresses(plan, node)[0], "bindPort": API_PORT}


def _timeouts(plan: Plan) -> Document:
    """Shares of rollout.timeout, so that kubeadm gives up, and says why, before the step does."""
    waits = ("controlPlaneComponentHealthCheck", "kubeletHealthCheck", "tlsBootstrap", "discovery", "upgradeManifests")
    timeout = plan.rollout.timeout
    calls = dict.fromkeys(("kubernetesAPICall", "etcdAPICall"), f"{max(60, timeout // 6)}s")
    return dict.fromkeys(waits, f"{max(30, timeout // 2)}s") | calls


def _kind(kind: str) -> Document:
    return {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind}


def _arguments(values: dict[str, str]) -> list[Document]:
    return [{"name": name, "value": value} for name, value in values.items()]


def _dump(*documents: Document) -> str:
    return yaml.safe_dump_all(documents)
