"""What a patch or a file may not touch, each with what to write in its place."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubewright.model.kubeadm_patches.merging import CLUSTER, KUBELET, PROXY, REGISTRATIONS

_API, _MANAGER, _SCHEDULER = "apiServer.extraArgs", "controllerManager.extraArgs", "scheduler.extraArgs"
_ETCD, _KUBELET = "etcd.local.extraArgs", "nodeRegistration.kubeletExtraArgs"
_ADDRESS = "remove it, as it follows from the node's name and address"
_KEYS = "remove it, as the keys come from the stack's identity"
_HEALTH = "remove it, as the health checks rely on it"
_JOINING = "remove it, as nodes join and are run by it"
_MIRRORS = "use cluster.registryMirrors for another registry"
_DOMAIN = "remove it, as the cluster's domain is cluster.local"


class Owned(NamedTuple):
    path: tuple[str, ...]  # an entry of a named list goes by its name
    fix: str
    allows: Callable[[str], bool] | None = None


def _each(above: str, names: str, fix: str, allows: Callable[[str], bool] | None = None) -> Iterator[Owned]:
    return (Owned(tuple(f"{above}.{name}".strip(".").split(".")), fix, allows) for name in names.split())


def _cluster() -> Iterator[Owned]:
    yield from _each("", "clusterName", "use cluster.name")
    yield from _each("", "kubernetesVersion etcd.local.imageTag", "use cluster.kubernetesVersion")
    yield from _each("", "controlPlaneEndpoint", "use cluster.endpoint or network.vip")
    yield from _each("", "apiServer.certSANs", "use cluster.apiNames")
    yield from _each("", "imageRepository etcd.local.imageRepository dns.imageRepository", _MIRRORS)
    yield from _each("", "dns", "remove it, as CoreDNS follows cluster.kubernetesVersion")
    yield from _each("", "proxy", "use addons.cilium.values.kubeProxyReplacement")
    yield from _each("", "certificatesDir encryptionAlgorithm caCertificateValidityPeriod", _KEYS)
    yield from _each("", "certificateValidityPeriod", "remove it, as `up` renews certificates that last a year")
    yield from _each("networking", "podSubnet", "use network.pods")
    yield from _each("networking", "serviceSubnet", "use network.services")
    yield from _each("networking", "dnsDomain", _DOMAIN)
    yield from _each("etcd", "external", "remove it, as etcd runs on the control planes")
    yield from _each("etcd.local", "serverCertSANs peerCertSANs", _ADDRESS)
    data = "dataDir extraArgs.data-dir extraArgs.wal-dir"
    yield from _each("etcd.local", data, "give the control planes a data disk with `mount: /var/lib/etcd`")
    urls = "listen-client-urls advertise-client-urls listen-peer-urls initial-advertise-peer-urls"
    yield from _each(_ETCD, f"name {urls}", _ADDRESS)
    members = "initial-cluster initial-cluster-state initial-cluster-token force-new-cluster config-file"
    yield from _each(_ETCD, members, "remove it, as the steps look after etcd's members")
    tls = "cert-file key-file trusted-ca-file client-cert-auth"
    yield from _each(_ETCD, " ".join(f"{name} peer-{name}" for name in tls.split()), _KEYS)
    yield from _each(_ETCD, "enable-grpc-gateway", _HEALTH)
    yield from _each(_API, "advertise-address etcd-servers etcd-prefix", _ADDRESS)
    files = "client-ca-file tls-cert-file tls-private-key-file etcd-cafile etcd-certfile etcd-keyfile"
    files += " service-account-key-file service-account-signing-key-file encryption-provider-config"
    files += " kubelet-client-certificate kubelet-client-key proxy-client-cert-file proxy-client-key-file"
    yield from _each(_API, f"{files} requestheader-client-ca-file", _KEYS)
    yield from _each(_API, "anonymous-auth", _HEALTH, lambda value: value == "true")
    yield from _each(_API, "enable-bootstrap-token-auth", _JOINING, lambda value: value == "true")
    modes = "keep Node and RBAC among its modes"
    yield from _each(_API, "authorization-mode", modes, lambda value: {"Node", "RBAC"} <= set(value.split(",")))
    yield from _each(_API, "bind-address", "use 0.0.0.0 or ::", lambda value: value in ("0.0.0.0", "::"))
    for flags in (_API, _MANAGER):
        yield from _each(flags, "service-cluster-ip-range", "use network.services")
    for flags in (_API, _MANAGER, _SCHEDULER):
        yield from _each(flags, "secure-port", _HEALTH)
    for flags in (_MANAGER, _SCHEDULER):
        local = ("0.0.0.0", "::", "127.0.0.1")
        yield from _each(flags, "bind-address", "use 0.0.0.0, :: or 127.0.0.1", local.__contains__)
        yield from _each(flags, "kubeconfig", _KEYS)
    yield from _each(_MANAGER, "cluster-cidr allocate-node-cidrs", "use network.pods")
    masks = "node-cidr-mask-size node-cidr-mask-size-ipv4 node-cidr-mask-size-ipv6"
    yield from _each(_MANAGER, masks, "use network.nodeMask")
    signing = "root-ca-file cluster-signing-cert-file cluster-signing-key-file service-account-private-key-file"
    yield from _each(_MANAGER, signing, _KEYS)
    for component in ("apiServer", "controllerManager", "scheduler"):
        yield from _each(f"{component}.extraVolumes", "k8s-certs kubeconfig", "give your volume another name")


# The kubelet's field, and the flag that would override it.
_TWINS = {
    ("cgroupDriver", "cgroup-driver"): "remove it, as it follows containerd's",
    ("registerWithTaints", "register-with-taints"): "use taints",
    ("registerNode", "register-node"): _JOINING,
    ("staticPodPath", "pod-manifest-path"): _JOINING,
    ("rotateCertificates", "rotate-certificates"): _JOINING,
    ("containerRuntimeEndpoint", "container-runtime-endpoint"): _JOINING,
    ("authentication.x509", "client-ca-file"): _KEYS,
    ("healthzPort", "healthz-port"): _HEALTH,
    ("healthzBindAddress", "healthz-bind-address"): _HEALTH,
    ("clusterDomain", "cluster-domain"): _DOMAIN,
    ("podCIDR", "pod-cidr"): "use network.pods",
}


def owned(kind: str, has_provider_id: bool) -> Iterator[Owned]:
    placed = {("providerID", "provider-id"): "remove it, as it follows from the VM's id and proxmox.region"}
    twins = _TWINS | (placed if has_provider_id else {})
    if kind == CLUSTER:
        yield from _cluster()
    elif kind == KUBELET:
        yield from (each for (field, _), fix in twins.items() for each in _each("", field, fix))
        yield from _each("", "podLogsDir", _HEALTH)
    elif kind in REGISTRATIONS:
        yield from (each for (_, flag), fix in twins.items() for each in _each(_KUBELET, flag, fix))
        yield from _each(_KUBELET, "node-ip hostname-override", _ADDRESS)
        yield from _each(_KUBELET, "node-labels", "use labels")
        yield from _each(_KUBELET, "config config-dir kubeconfig bootstrap-kubeconfig root-dir cert-dir", _JOINING)
        yield from _each("nodeRegistration", "taints", "use taints")
    elif kind == PROXY:
        yield from _each("", "clusterCIDR", "use network.pods")
        yield from _each("", "hostnameOverride bindAddress clientConnection.kubeconfig", _ADDRESS)


_PKI = "/etc/kubernetes/pki"
_FILES = {
    f"{_PKI}/ca.* {_PKI}/sa.* {_PKI}/apiserver*.crt {_PKI}/apiserver*.key {_PKI}/front-proxy-* {_PKI}/etcd "
    f"{_PKI}/encryption.yaml /etc/kubernetes/*admin.conf /etc/kubernetes/*kubelet.conf /etc/kubernetes/scheduler.conf "
    "/etc/kubernetes/controller-manager.conf /var/lib/kubelet/pki /root/.ssh /etc/ssh/ssh_host_*": _KEYS,
    "/etc/kubernetes/manifests": "use patches for the control plane, and addons.manifests for pods of your own",
    "/var/lib/kubelet/*config.yaml /var/lib/kubelet/*.env /etc/systemd/*/kubelet.service* /etc/default/kubelet": (
        "patch the KubeletConfiguration"
    ),
    "/etc/containerd/config.toml /etc/containerd/certs.d/*/hosts.toml": (
        "use cluster.registryMirrors and registryCredentials"
    ),
    "/etc/resolv.conf": "use network.dns",
    "/var/lib/kubewright /var/lib/etcd /var/lib/containerd /opt/kubewright /etc/systemd/system.control": (
        "choose another path"
    ),
    "/proc /sys /dev /run /var/run /tmp": "choose a path that outlives a reboot",
}


def owner_of_file(path: str) -> str | None:
    """The fix, if the path is one of Kubewright's or lies under one."""
    for patterns, fix in _FILES.items():
        if any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}/*") for each in patterns.split()):
            return fix
    return None
