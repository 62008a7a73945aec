"""The parts of a node's machine config that the stack file decides, each with what to write in place of a patch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any

from kubewright.model.compare import KeyPath
from kubewright.model.plan import API_PORT, CONTROL_PLANE_TAINT, Node, NodeTalos, Plan
from kubewright.model.planner.nodes import REGION, ZONE
from kubewright.model.talos_patches.reading import dotted

KUBEPRISM_PORT = 7445
PRIMARY_LINK = "net0"
ADDRESS = "use the pool's firstAddress, and network.subnet and gateway"


@dataclass(frozen=True)
class Owned:
    path: KeyPath
    fix: str
    planned: Any = None  # a patch may say this again
    present: bool = True  # the config has it, so that deleting it or what holds it collides too
    shared: bool = False  # a list to which a patch may add
    image: bool = False  # `planned` is its tag; the registry is free


def _each(paths: str, fix: str, planned: Any = None, **how: bool) -> Iterator[Owned]:
    return (Owned(dotted(path), fix, planned, **how) for path in paths.split())


def owned(plan: Plan, node: Node, talos: NodeTalos) -> Iterator[Owned]:
    yield from _identity(plan, node)
    yield from _system(node, talos)
    yield from _kubernetes(plan, node)
    yield from _network(plan, node)
    yield from _storage(plan, node)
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
    name = "remove it, as a node's name comes from cluster.name and its pool's"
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
    if cilium := plan.addons.cilium:
        yield from _each("cluster.network.cni.name", "use network.cni, whose `none` leaves it to you", "none")
        if cilium.values.get("k8sServiceHost", "localhost") in ("localhost", "127.0.0.1"):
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
    yield from _each("cluster.apiServer.certSANs", "only add names to it", shared=True)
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


def _network(plan: Plan, node: Node) -> Iterator[Owned]:
    network = plan.network
    yield from _each("machine.certSANs", "only add names to it", shared=True)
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
        yield from _each("machine.kubelet.extraMounts", "use disks", shared=True)
    if len(mounts) > len(user_volumes(node)):
        yield from _each("machine.disks", "use disks", shared=True)
    for registry in plan.registry_mirrors:
        fix = "use cluster.registryMirrors, which has that registry"
        yield Owned(("RegistryMirrorConfig", registry, "endpoints"), fix)
        yield Owned(("machine", "registries", "mirrors", registry), fix, present=False)


def user_volumes(node: Node) -> list[str]:
    mounts = (disk.mount or "" for disk in node.disks)
    return [mount.removeprefix("/var/mnt/") for mount in mounts if mount.startswith("/var/mnt/")]
