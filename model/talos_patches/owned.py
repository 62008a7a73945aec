"""The parts of a node's machine config that the stack file decides, each with what to write in place of a patch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any
from urllib.parse import urlsplit

from kubewright.model.compare import KeyPath
from kubewright.model.labels import REGION, ZONE
from kubewright.model.plan import API_PORT, CONTROL_PLANE_TAINT, Node, NodeTalos, Plan
from kubewright.model.talos_patches.reading import dotted

KUBEPRISM_PORT = 7445
PRIMARY_LINK = "net0"
ADDRESS = "use the pool's firstAddress or the node's address, and network.subnet and gateway"
SITE_ROOTS = "kubewright"  # the name of the document that holds `trustedCAs`
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
TOKEN_FLAGS = ("service-account-issuer", "api-audiences")
OR_THE_KEY = "remove it from the patch, or remove that key"


@dataclass(frozen=True)
class Owned:
    path: KeyPath
    fix: str
    planned: Any = None  # a patch may say this again
    present: bool = True  # the config has it, so that deleting it or what holds it collides too
    shared: bool = False  # a list to which a patch may add; `planned` is then what must stay in it
    image: bool = False  # `planned` is its tag; the registry is free


def _each(paths: str, fix: str, planned: Any = None, **how: bool) -> Iterator[Owned]:
    return (Owned(dotted(path), fix, planned, **how) for path in paths.split())


def owned(plan: Plan, node: Node, talos: NodeTalos) -> Iterator[Owned]:
    yield from _identity(plan, node)
    yield from _system(node, talos)
    yield from _kubernetes(plan, node)
    yield from _network(plan, node)
    yield from _storage(plan, node)
    yield from _site(plan)
    if node.is_control_plane:
        yield from _control_plane(plan, node)


def _identity(plan: Plan, node: Node) -> Iterator[Owned]:
    secrets = "machine.token machine.ca cluster.id cluster.secret cluster.token cluster.ca"
    if node.is_control_plane:
        secrets += " cluster.aggregatorCA cluster.serviceAccount cluster.secretboxEncryptionSecret cluster.etcd.ca"
    yield from _each(secrets, "give a new cluster a secrets bundle of your own as kubewright:identity")
    yield from _each("machine.type", "use the pool's role", node.role.replace("-", ""))
    yield from _each("cluster.clusterName", "use cluster.name", plan.name)
    yield from _each("cluster.controlPlane.endpoint", "use cluster.endpoint or network.vip", plan.endpoint)
    name = "remove it, as a node's name comes from cluster.name and its pool's, or its key under `nodes`"
    yield from _each("HostnameConfig.hostname", name, node.name)
    yield from _each("HostnameConfig.auto", name, "off")
    yield from _each("machine.network.hostname", name, present=False)
    yield from _each("machine.kubelet.extraArgs.hostname-override", name, node.name, present=False)


def _system(node: Node, talos: NodeTalos) -> Iterator[Owned]:
    yield from _each("machine.install.image", "use cluster.talos.version, factory and extensions", talos.installer)
    yield from _each("machine.install.extensions", "use talos.extensions", present=False)
    yield from _each("machine.install.extraKernelArgs", "use talos.kernelArgs", present=False)
    yield from _each("machine.install.grubUseUKICmdline", "use talos.kernelArgs", True)
    imaged = "remove it, as nodes boot from an image that is installed already"
    yield from _each("machine.install.disk", imaged, "/dev/vda", present=False)
    yield from _each("machine.install.diskSelector", imaged, present=False)
    yield from _each("machine.install.wipe", imaged, False, present=False)
    parts = ("apiServer", "controllerManager", "scheduler", "proxy") if node.is_control_plane else ()
    images = " ".join(["machine.kubelet.image", *(f"cluster.{part}.image" for part in parts)])
    fix = "use cluster.kubernetesVersion, and cluster.registryMirrors for another registry"
    yield from _each(images, fix, f"v{node.kubernetes_version}", image=True)


def _kubernetes(plan: Plan, node: Node) -> Iterator[Owned]:
    kubelet, network = "machine.kubelet", plan.network
    yield from _each("cluster.network.podSubnets", "use network.pods", list(network.pods))
    yield from _each("cluster.network.serviceSubnets", "use network.services", list(network.services))
    yield from _each(f"{kubelet}.nodeIP.validSubnets", ADDRESS)
    yield from _each(f"{kubelet}.extraArgs.node-ip", ADDRESS, node.address, present=False)
    yield from _each(f"{kubelet}.skipNodeRegistration", "remove it, as every node must join", False, present=False)
    yield from _each(f"{kubelet}.extraConfig.registerWithTaints", "use taints", present=bool(node.taints))
    yield from _each(f"{kubelet}.extraArgs.register-with-taints", "use taints", present=False)
    yield from _each(f"{kubelet}.extraArgs.node-labels", "use labels", present=False)
    for key, value in node.labels.items():
        placed = node.provider_id and key in (REGION, ZONE)
        yield Owned(("machine", "nodeLabels", key), "use proxmox.region and hosts" if placed else "use labels", value)
    for taint in node.taints if node.is_control_plane else ():
        planned = f"{taint.value}:{taint.effect}"
        yield Owned(("machine", "nodeTaints", taint.key), "use taints", planned, present=False)
    if node.provider_id:
        fix = "remove it, as the provider id follows from the VM's id and proxmox.region"
        yield from _each(f"{kubelet}.extraConfig.providerID", fix, node.provider_id)
        yield from _each(f"{kubelet}.extraArgs.provider-id", fix, node.provider_id, present=False)
    if network.cni != "none":
        fix = "use network.cni, whose `none` leaves it to you"
        yield from _each("cluster.network.cni.name", fix, "flannel" if network.cni == "flannel" else "none")
    cilium = plan.addons.cilium
    if cilium and cilium.values.get("k8sServiceHost", "localhost") in ("localhost", "127.0.0.1"):
        fix = "remove it, as Cilium reaches the API through KubePrism"
        port = cilium.values.get("k8sServicePort", KUBEPRISM_PORT)
        yield from _each("machine.features.kubePrism.enabled", fix, True)
        yield from _each("machine.features.kubePrism.port", fix, port)


def _control_plane(plan: Plan, node: Node) -> Iterator[Owned]:
    network = plan.network
    api, manager = "cluster.apiServer.extraArgs", "cluster.controllerManager.extraArgs"
    free = all(taint.key != CONTROL_PLANE_TAINT.key for taint in node.taints)
    fix = "use cluster.scheduleOnControlPlanes"
    yield from _each("cluster.allowSchedulingOnControlPlanes", fix, free, present=free)
    yield from _each("cluster.allowSchedulingOnMasters", fix, free, present=False)
    ports = f"cluster.controlPlane.localAPIServerPort {api}.secure-port"
    yield from _each(ports, f"remove it, as nodes serve the API on {API_PORT}", API_PORT, present=False)
    yield from _each("cluster.apiServer.certSANs", "only add names to it", api_names(plan), shared=True)
    for flag in TOKEN_FLAGS if plan.first_endpoint else ():
        yield from _each(f"{api}.{flag}", "leave it, as the tokens from before the endpoint moved need it", shared=True)
    yield from _each("cluster.etcd.advertisedSubnets", ADDRESS)
    yield from _each(f"cluster.etcd.subnet {api}.advertise-address", ADDRESS, present=False)
    ranges = f"{api}.service-cluster-ip-range {manager}.service-cluster-ip-range"
    yield from _each(ranges, "use network.services", ",".join(network.services), present=False)
    ranges = f"{manager}.cluster-cidr cluster.proxy.extraArgs.cluster-cidr"
    yield from _each(ranges, "use network.pods", ",".join(network.pods), present=False)
    yield from _each(f"{manager}.node-cidr-mask-size", "use network.nodeMask", present=False)
    families = {ip_network(pods).version for pods in network.pods}
    for family, mask in ((4, network.node_mask4), (6, network.node_mask6)):
        flag = f"{manager}.node-cidr-mask-size-ipv{family}"
        yield from _each(flag, "use network.nodeMask", mask, present=family in families)
    if plan.addons.cilium:
        fix = "use addons.cilium.values.kubeProxyReplacement"
        yield from _each("cluster.proxy.disabled", fix, not plan.has_kube_proxy, present=not plan.has_kube_proxy)
    elif network.cni == "flannel":
        yield from _each("cluster.proxy.disabled", "remove it, as Flannel needs kube-proxy", False, present=False)


def api_names(plan: Plan) -> list[str]:
    """Talos adds the node's own addresses. Listing the other nodes' would restart every API server at each resize."""
    names = (urlsplit(plan.endpoint or "").hostname, plan.network.vip, *plan.api_names)
    return list(dict.fromkeys(filter(None, names)))


def _network(plan: Plan, node: Node) -> Iterator[Owned]:
    network = plan.network
    yield from _each(
        "machine.certSANs", "only add names to it", [*filter(None, (node.address, node.address6))], shared=True
    )
    yield from _each("machine.network.nameservers", "use network.dns", present=False)
    yield from _each("ResolverConfig.nameservers", "use network.dns", [{"address": each} for each in network.dns])
    yield from _each("machine.network.searchDomains", "use network.domain", present=False)
    if network.domain:
        yield from _each("ResolverConfig.searchDomains.domains", "use network.domain", [network.domain])
    for name in primary_names(node):
        ours = name == PRIMARY_LINK
        link = Owned((), ADDRESS, present=ours)
        yield replace(link, path=("LinkConfig", name, "addresses"))
        yield replace(link, path=("LinkConfig", name, "up"), planned=True)
        yield replace(link, path=("LinkConfig", name, "routes"), shared=True)
        yield Owned(("LinkConfig", name, "mtu"), "use network.mtu", network.mtu, present=ours and bool(network.mtu))
        yield Owned(("DHCPv4Config", name), ADDRESS, present=False)
    yield Owned(("LinkAliasConfig", PRIMARY_LINK), "use the node's mac")
    for number, nic in enumerate(node.nics, 1):
        yield Owned(("LinkAliasConfig", f"net{number}"), "use nics")
        yield Owned(("LinkConfig", f"net{number}", "mtu"), "use nics", nic.mtu, present=bool(nic.mtu))
        yield Owned(("LinkConfig", f"net{number}", "up"), "use nics", True, present=bool(nic.address))
        if nic.address:
            yield Owned(("LinkConfig", f"net{number}", "addresses"), "use nics")
    if network.vip:
        yield Owned(("Layer2VIPConfig", network.vip, "link"), "use network.vip", PRIMARY_LINK, node.is_control_plane)


def primary_names(node: Node) -> tuple[str, ...]:
    """What a patch may call the node's first card: our alias, and the kernel's names for it."""
    return PRIMARY_LINK, "eth0", "ens18", f"enx{node.mac.lower().replace(':', '')}"


def _storage(plan: Plan, node: Node) -> Iterator[Owned]:
    for name in user_volumes(node):
        yield Owned(("UserVolumeConfig", name, "provisioning", "diskSelector"), "use disks")
    mounts = [disk.mount for disk in node.disks if disk.mount]
    if mounts:
        yield from _each(
            "machine.kubelet.extraMounts",
            "use disks",
            [{"source": it, "destination": it} for it in mounts],
            shared=True,
        )
    if len(mounts) > len(user_volumes(node)):
        plain = [{"partitions": [{"mountpoint": it}]} for it in mounts if not it.startswith("/var/mnt/")]
        yield from _each("machine.disks", "use disks", plain, shared=True)
    for registry in plan.registry_mirrors:
        fix = "use cluster.registryMirrors, which has that registry"
        yield Owned(("RegistryMirrorConfig", registry, "endpoints"), fix)
        yield Owned(("machine", "registries", "mirrors", registry), fix, present=False)


def _site(plan: Plan) -> Iterator[Owned]:
    site = plan.site
    if site.ntp:
        fix = f"cluster.ntp has the time servers, so {OR_THE_KEY}"
        yield from _each("TimeSyncConfig.ntp", fix)
        yield from _each("TimeSyncConfig.ptp machine.time.servers", fix, present=False)
        yield from _each("TimeSyncConfig.enabled", fix, True, present=False)
        yield from _each("machine.time.disabled", fix, False, present=False)
        yield from _each("machine.time.bootTimeout", "beside cluster.ntp, give it in a TimeSyncConfig", present=False)
    for name in PROXY_VARIABLES if site.proxy else ():
        fix = f"cluster.proxy has the proxy and its exceptions, so {OR_THE_KEY}"
        yield from _each(f"machine.env.{name}", fix)
        others = f"EnvironmentConfig.variables.{name} EnvironmentConfig.variables.{name.upper()}"
        yield from _each(f"machine.env.{name.upper()} {others}", fix, present=False)
    if site.trusted_cas:
        yield Owned(("TrustedRootsConfig", SITE_ROOTS), "cluster.trustedCAs has that name, so give the patch another")
    for registry in site.logins:
        fix = f"cluster.registryCredentials has that registry, so {OR_THE_KEY}"
        for name in dict.fromkeys((registry, registry_host(registry))):
            yield Owned(("RegistryAuthConfig", name), fix, present=name == registry_host(registry))
            yield Owned(("machine", "registries", "config", name, "auth"), fix, present=False)


def registry_host(registry: str) -> str:
    """Talos's own pulls, of the kubelet and the installer, look for a login under the host that they talk to."""
    return "registry-1.docker.io" if registry == "docker.io" else registry


def user_volumes(node: Node) -> list[str]:
    mounts = (disk.mount or "" for disk in node.disks)
    return [mount.removeprefix("/var/mnt/") for mount in mounts if mount.startswith("/var/mnt/")]
