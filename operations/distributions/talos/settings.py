"""What the Plan sets in a node's machine config, as patches to the one that talosctl generates."""

import re
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Any
from urllib.parse import urlsplit

from kubewright.model.labels import CONTROL_PLANE
from kubewright.model.plan import Disk, Node, Plan
from kubewright.model.talos_patches.owned import (
    KUBEPRISM_PORT,
    PRIMARY_LINK,
    PROXY_VARIABLES,
    SITE_ROOTS,
    TOKEN_FLAGS,
    api_names,
    registry_host,
)
from kubewright.operations.distributions.base import own_labels

Document = dict[str, Any]


def settings(plan: Plan, node: Node) -> list[Document]:
    return [
        {"machine": _machine(plan, node), "cluster": _cluster(plan, node)},
        # The generated document has `auto: stable`, which a static name may not be combined with.
        _document("HostnameConfig", hostname=node.name, auto="off"),
        *_network(plan, node),
        *_volumes(node),
        *_mirrors(plan),
        *_site(plan),
    ]


def volume_name(disk: Disk) -> str | None:
    """The user volume that is mounted where the disk should be. Talos mounts those in /var/mnt only."""
    found = re.fullmatch(r"/var/mnt/([A-Za-z0-9-]{1,34})/?", disk.mount or "")
    return found[1] if found else None


def _document(kind: str, **fields: object) -> Document:
    return {"apiVersion": "v1alpha1", "kind": kind, **_present(fields)}


def _present(fields: Document) -> Document:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def _addresses(node: Node) -> dict[int, str]:
    return {4: node.address} | ({6: node.address6} if node.address6 else {})


def _takes_workloads(node: Node) -> bool:
    return all(taint.key != CONTROL_PLANE for taint in node.taints)


def _machine(plan: Plan, node: Node) -> Document:
    labels: Document = own_labels(node)
    if node.is_control_plane and _takes_workloads(node):
        labels["node.kubernetes.io/exclude-from-external-load-balancers"] = {"$patch": "delete"}
    features: Document = {"kubePrism": {"enabled": True, "port": KUBEPRISM_PORT}}
    if plan.network.cni == "cilium":
        # With Cilium's BPF masquerading, CoreDNS cannot reach the host's resolver.
        features["hostDNS"] = {"forwardKubeDNSToHost": False}
    disks = [
        {"device": device(disk), "partitions": [{"mountpoint": disk.mount}]}
        for disk in node.disks
        if disk.mount and not volume_name(disk)
    ]
    return _present(
        {
            "certSANs": list(_addresses(node).values()),
            "kubelet": _kubelet(plan, node),
            "features": features,
            "nodeLabels": dict(sorted(labels.items())),
            "disks": disks,
            "env": _proxy(plan),
        }
    )


def _kubelet(plan: Plan, node: Node) -> Document:
    addresses = _addresses(node)
    families = [ip_network(pods).version for pods in plan.network.pods]
    # Single addresses, so that neither the VIP nor another card's address becomes the node's.
    own = [str(ip_network(addresses[family])) for family in families if family in addresses]
    taints = [_present({"key": each.key, "value": each.value or None, "effect": each.effect}) for each in node.taints]
    mounts = [
        {"source": disk.mount, "destination": disk.mount, "type": "bind", "options": ["bind", "rshared", "rw"]}
        for disk in node.disks
        if disk.mount
    ]
    return _present(
        {
            "nodeIP": {"validSubnets": own},
            # Not machine.nodeTaints: a worker may set its taints only as it registers.
            "extraConfig": _present({"providerID": node.provider_id, "registerWithTaints": taints}),
            "extraMounts": mounts,
        }
    )


def _cluster(plan: Plan, node: Node) -> Document:
    network = plan.network
    ranges: Document = {"podSubnets": list(network.pods), "serviceSubnets": list(network.services)}
    cluster: Document = {"network": ranges | {"cni": {"name": "flannel" if network.cni == "flannel" else "none"}}}
    if not node.is_control_plane:
        return cluster
    masks = {4: network.node_mask4, 6: network.node_mask6}
    families = [ip_network(pods).version for pods in network.pods]
    # Talos would name the new endpoint in both, and no API server would then take a token that a pod holds.
    tokens = dict.fromkeys(TOKEN_FLAGS, plan.first_endpoint) if plan.first_endpoint else None
    return cluster | {
        "allowSchedulingOnControlPlanes": _takes_workloads(node),
        "apiServer": _present({"certSANs": api_names(plan), "extraArgs": tokens}),
        "controllerManager": {"extraArgs": {f"node-cidr-mask-size-ipv{each}": str(masks[each]) for each in families}},
        "etcd": {"advertisedSubnets": [str(ip_network(node.address))]},
        "proxy": {"disabled": not plan.has_kube_proxy},
    }


def _network(plan: Plan, node: Node) -> Iterator[Document]:
    network = plan.network
    addresses = [f"{node.address}/{network.prefix}"]
    gateways = [network.gateway]
    if node.address6:
        addresses.append(f"{node.address6}/{network.prefix6}")
        gateways += [network.gateway6] if network.gateway6 else []
    yield from _link(PRIMARY_LINK, node.mac, network.mtu, addresses, gateways)
    for number, nic in enumerate(node.nics, start=1):
        yield from _link(f"net{number}", nic.mac, nic.mtu, [nic.address] if nic.address else [], [])
    if network.vip and node.is_control_plane:
        yield _document("Layer2VIPConfig", name=network.vip, link=PRIMARY_LINK)
    if network.dns or network.domain:
        search = {"domains": [network.domain]} if network.domain else None
        yield _document("ResolverConfig", nameservers=[{"address": each} for each in network.dns], searchDomains=search)


def _link(name: str, mac: str, mtu: int | None, addresses: list[str], gateways: list[str]) -> Iterator[Document]:
    """Found by MAC address, because a passed-through card can change the kernel's numbering."""
    yield _document("LinkAliasConfig", name=name, selector={"match": f'mac(link.permanent_addr) == "{mac.lower()}"'})
    yield _document(
        "LinkConfig",
        name=name,
        up=True,
        mtu=mtu,
        addresses=[{"address": address} for address in addresses],
        routes=[{"gateway": gateway} for gateway in gateways],
    )


def device(disk: Disk) -> str:
    return f"/dev/disk/by-id/virtio-{disk.name}"


def _volumes(node: Node) -> Iterator[Document]:
    for disk in node.disks:
        if name := volume_name(disk):
            # Talos leaves `serial` empty for some QEMU disks (siderolabs/talos#11348), but udev's link holds it too.
            match = f'disk.serial == "{disk.name}" || "{device(disk)}" in disk.symlinks'
            provisioning = {"diskSelector": {"match": match}, "minSize": "512MiB", "grow": True}
            yield _document("UserVolumeConfig", name=name, provisioning=provisioning, filesystem={"type": "xfs"})


def _mirrors(plan: Plan) -> Iterator[Document]:
    for registry, urls in sorted(plan.registry_mirrors.items()):
        # containerd appends /v2 unless it is told that the path is complete.
        endpoints = [{"url": url} | ({"overridePath": True} if "/v2/" in urlsplit(url).path else {}) for url in urls]
        yield _document("RegistryMirrorConfig", name=registry, endpoints=endpoints)


def _proxy(plan: Plan) -> Document:
    if not (proxy := plan.site.proxy):
        return {}
    return dict(zip(PROXY_VARIABLES, (proxy.url, proxy.url, ",".join(plan.no_proxy)), strict=True))


def _site(plan: Plan) -> Iterator[Document]:
    site = plan.site
    if site.ntp:
        yield _document("TimeSyncConfig", ntp={"servers": list(site.ntp)})
    if site.trusted_cas:
        certificates = "".join(f"{each.strip()}\n" for each in site.trusted_cas)
        yield _document("TrustedRootsConfig", name=SITE_ROOTS, certificates=certificates)
    for host, login in sorted({registry_host(name): login for name, login in site.logins.items()}.items()):
        yield _document("RegistryAuthConfig", name=host, username=login.username, password=login.password)
