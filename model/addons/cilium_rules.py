"""Cilium's values against the cluster around it."""

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any
from urllib.parse import urlsplit

from kubewright.model.addons import cilium
from kubewright.model.addons.release_values import ReleaseValues
from kubewright.model.addons.values import lookup
from kubewright.model.errors import Mistake
from kubewright.model.plan import API_PORT, Cilium, Plan
from kubewright.model.words import either

_IPAM = ("kubernetes", "cluster-pool", "multi-pool", "crd", "delegated-plugin")
_METHODS = ("helm", "cronJob", "certmanager")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# `extraConfig` goes last into the agent's ConfigMap, and would override these.
FLAGS = {
    "ipam": "ipam.mode",
    "enable-ipv4": "ipv4.enabled",
    "enable-ipv6": "ipv6.enabled",
    "routing-mode": "routingMode",
    "auto-direct-node-routes": "autoDirectNodeRoutes",
    "ipv4-native-routing-cidr": "ipv4NativeRoutingCIDR",
    "ipv6-native-routing-cidr": "ipv6NativeRoutingCIDR",
    "cluster-pool-ipv4-cidr": "ipam.operator.clusterPoolIPv4PodCIDRList",
    "cluster-pool-ipv6-cidr": "ipam.operator.clusterPoolIPv6PodCIDRList",
    "kube-proxy-replacement": "kubeProxyReplacement",
    "enable-l2-announcements": "l2announcements.enabled",
    "enable-lb-ipam": "enableLBIPAM",
    "cgroup-root": "cgroup.hostRoot",
    "mtu": "MTU",
}


def _inside(inner: Any, outer: Any) -> bool:
    """False if either is no range."""
    try:
        small: IPv4Network | IPv6Network = ip_network(str(inner), strict=False)
        large: IPv4Network | IPv6Network = ip_network(str(outer), strict=False)
    except ValueError:
        return False
    return small[0] in large and small[-1] in large


def _pods(plan: Plan) -> dict[int, str]:
    return {ip_network(each).version: each for each in plan.network.pods}


def _families(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    for family in (4, 6):
        if values.on(path := f"ipv{family}.enabled") != (family in _pods(plan)):
            has = f"has {'an' if family in _pods(plan) else 'no'} IPv{family} range"
            yield values.wrong(path, f"contradicts network.pods, which {has}; remove it")


def _ipam(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    for cloud in ("eni", "gke", "azure", "aksbyocni", "alibabacloud"):
        if values.on(f"{cloud}.enabled"):
            yield values.wrong(f"{cloud}.enabled", "is for a public cloud's machines; remove it")
    mode = values.get("ipam.mode") or "cluster-pool"
    if mode not in _IPAM:
        yield values.wrong("ipam.mode", f"is no mode that works on these machines; use {either(_IPAM)}")
    for family, pods in _pods(plan).items():
        path = f"ipam.operator.clusterPoolIPv{family}PodCIDRList"
        given = values.get(path, [])
        ranges = given if isinstance(given, list) else str(given).split()
        if mode == "cluster-pool" and not (ranges and all(_inside(each, pods) for each in ranges)):
            yield values.wrong(path, f"is not inside network.pods ({pods}); remove it, and set the range there")
        elif mode == "kubernetes" and not all(_inside(each, pods) and _inside(pods, each) for each in ranges):
            yield values.wrong(path, f"has no effect, as pods get {pods}; remove it, and set network.pods")
        path = f"ipam.operator.clusterPoolIPv{family}MaskSize"
        mask = plan.network.node_mask4 if family == 4 else plan.network.node_mask6
        size = values.get(path, mask)
        if mode == "kubernetes" and str(size) != str(mask):
            fix = f"remove it, and set network.nodeMask.ipv{family}"
            yield values.wrong(path, f"has no effect, as each node gets a /{mask}; {fix}")
        elif mode == "cluster-pool" and isinstance(size, int) and ranges and all(_inside(it, pods) for it in ranges):
            spare = [min(size, 128) - ip_network(each, strict=False).prefixlen for each in ranges]
            if sum(2**bits for bits in spare if bits >= 0) < len(plan.nodes):
                yield values.wrong(path, f"leaves no range for some of the {len(plan.nodes)} nodes; raise it")


def _routing(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    native = values.get("routingMode") == "native"
    for family, pods in _pods(plan).items() if native else ():
        path = f"ipv{family}NativeRoutingCIDR"
        if values.get(path) and not _inside(pods, values.get(path)):
            yield values.wrong(path, f"does not cover network.pods ({pods}); remove it, or widen it")
    if values.on("autoDirectNodeRoutes") and not native:
        yield values.wrong("autoDirectNodeRoutes", "does not work through a tunnel; set routingMode to native")
    if (most := plan.network.mtu) and isinstance(mtu := values.get("MTU"), int) and mtu > most:
        yield values.wrong("MTU", f"is more than network.mtu ({most}); remove it")


def _api(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    host, port = str(values.get("k8sServiceHost", "")), str(values.get("k8sServicePort", ""))
    if values.get("k8sServiceHostRef.name"):
        if host:
            yield values.wrong("k8sServiceHostRef", 'cannot stand beside k8sServiceHost; set that one to ""')
        return
    if not {"k8sServiceHost", "k8sServicePort"} & chart.values.keys():
        return
    ports = _api_ports(plan)
    patches = str([node.talos.patches for node in plan.nodes if node.talos])
    if not host:
        if chart.replaces_kube_proxy and not values.get("k8s.apiServerURLs"):
            yield values.wrong("k8sServiceHost", "is empty, and no kube-proxy leads to the API; remove it")
    elif host == "auto":
        if plan.distribution_spec.api_proxy and not values.get("k8sServiceLookupConfigMapName"):
            yield values.wrong("k8sServiceHost", "looks for a ConfigMap that only kubeadm makes; remove it")
    elif host in ports:
        if port not in map(str, ports[host]):
            serves = either(map(str, sorted(ports[host])))
            wrong = values.wrong("k8sServicePort", f"is not the API's port at k8sServiceHost; set it to {serves}")
            yield wrong._replace(part=(host, port))
    # A patch may add a name to the certificate, and an encrypted endpoint may be this very host.
    elif (host in _LOOPBACK or repr(host) not in patches) and urlsplit(plan.endpoint or "").hostname:
        yield values.wrong(
            "k8sServiceHost", "is not cluster.endpoint, the VIP or a control plane, where the API answers; remove it"
        )


def _api_ports(plan: Plan) -> dict[str, set[int]]:
    """Where every node reaches the API, under a name that its certificate holds."""
    hosts = [plan.network.vip, *plan.api_names]
    for node in plan.control_planes:
        hosts += [node.address, node.address6, node.name, f"{node.name}.{plan.network.domain}"]
    ports = {host: {API_PORT} for host in hosts if host}
    if (endpoint := urlsplit(plan.endpoint or "")).hostname:
        ports.setdefault(endpoint.hostname, set()).add(endpoint.port or 443)
    local = {cilium.KUBEPRISM_PORT} if plan.distribution_spec.api_proxy else set()
    local |= set() if plan.workers else {API_PORT}
    return ports | dict.fromkeys(_LOOPBACK if local else (), local)


def _talos(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    if not plan.distribution_spec.api_proxy:
        return
    for container in ("ciliumAgent", "cleanCiliumState", "mountCgroup", "applySysctlOverwrites"):
        path = f"securityContext.capabilities.{container}"
        if not values.on("securityContext.privileged") and "SYS_MODULE" in values.items(path):
            yield values.wrong(path, "holds SYS_MODULE, which Talos grants to no container; take it out")
    for path in ("cgroup.autoMount.enabled", "cgroup.hostRoot"):
        if values.get(path) != lookup(cilium.TALOS, path):
            yield values.wrong(path, "does not fit Talos, which mounts cgroups itself at /sys/fs/cgroup; remove it")
    path = "bpf.hostLegacyRouting"
    needed = lookup(cilium.values(plan, chart.model_copy(update={"values": {}})), path)
    if needed and values.on("bpf.masquerade") and not values.on(path):
        yield values.wrong(path, "cuts CoreDNS off while a patch sets forwardKubeDNSToHost; remove one of the two")


def _services(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    if str(values.get("kubeProxyReplacement")) not in ("True", "False", "true", "false"):
        yield values.wrong("kubeProxyReplacement", "is not true or false; write one of the two")
    by_arp = [name for name, pool in plan.network.address_pools.items() if pool.announce == "l2"]
    # With such a pool, addon_rules says so.
    if values.on("l2announcements.enabled") and not chart.replaces_kube_proxy and not by_arp:
        yield values.wrong("l2announcements.enabled", "needs kubeProxyReplacement; remove one of the two")
    if by_arp and plan.network.pools and not values.on("l2announcements.enabled"):
        fix = "remove it, or set that pool's `announce` to bgp or none"
        yield values.wrong("l2announcements.enabled", f"leaves network.loadBalancers.{by_arp[0]} unannounced; {fix}")
    if plan.network.bgp and not values.on("bgpControlPlane.enabled"):
        yield values.wrong("bgpControlPlane.enabled", "leaves network.bgp unused; remove one of the two")
    if plan.network.load_balancers and not values.on("enableLBIPAM", default=True):
        yield values.wrong("enableLBIPAM", "leaves network.loadBalancers unused; remove one of the two")
    if chart.gateway_api and not values.on("l7Proxy", default=True):
        yield values.wrong("l7Proxy", "leaves the Gateway API without its proxy; remove it, or turn gatewayApi off")


def _workloads(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    for path in ("agent", "operator.enabled"):
        if not values.on(path, default=True):
            yield values.wrong(path, "leaves the cluster without a pod network; remove it, or set network.cni to none")
    if isinstance(replicas := values.get("operator.replicas"), int) and replicas > len(plan.nodes):
        yield values.wrong("operator.replicas", f"cannot each have one of the {len(plan.nodes)} nodes; lower it")
    if values.get("namespaceOverride") not in (None, "", chart.namespace):
        yield values.wrong("namespaceOverride", "parts Cilium from its certificates; set addons.cilium.namespace")


def _hubble(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    relay = values.on("hubble.relay.enabled")
    if relay and not values.on("hubble.enabled"):
        yield values.wrong("hubble.relay.enabled", "needs Hubble, which is off; remove one of the two")
    if values.on("hubble.ui.enabled") and not relay and not values.on("hubble.ui.standalone.enabled"):
        yield values.wrong("hubble.ui.enabled", "needs Hubble's relay, which is off; remove one of the two")
    if values.on("hubble.tls.auto.enabled") and values.get("hubble.tls.auto.method", "helm") not in _METHODS:
        yield values.wrong("hubble.tls.auto.method", f"makes no certificates; write {either(_METHODS)}")


def _certificates(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    ours = cilium.hubble_leaves(chart)
    server, client = "hubble.tls.server", "hubble.relay.tls.client"
    if values.on("hubble.relay.enabled") and (server in ours) != (client in ours):
        given, other = (client, server) if server in ours else (server, client)
        yield values.wrong(given, f"is from another CA than the stack's {other}; give both, or neither")
    elif server in ours and lookup(values.merged, "tls.ca.cert") and not values.on("clustermesh.useAPIServer"):
        yield values.wrong("tls.ca.cert", "has no effect while the stack issues Hubble's; set hubble.tls.auto.method")


def _flags(plan: Plan, chart: Cilium, values: ReleaseValues) -> Iterator[Mistake]:
    for flag, path in FLAGS.items():
        given = values.get(f"extraConfig.{flag}")
        if given is not None and str(given).lower() != str(values.get(path)).lower():
            yield values.wrong(f"extraConfig.{flag}", f"overrides {path} behind the chart's back; set that value")


CHECKS = (_families, _ipam, _routing, _api, _talos, _services, _workloads, _hubble, _certificates, _flags)


def unannounced(plan: Plan) -> Iterator[str]:
    """A warning only: a router's static route, or a speaker from another chart, may do it."""
    chart = plan.addons.cilium
    if (
        chart
        and plan.network.load_balancers
        and not (plan.network.pools or plan.network.bgp)
        and lookup(chart.values, "l2announcements.enabled") is False
        and not lookup(chart.values, "bgpControlPlane.enabled")
    ):
        yield (
            "addons.cilium.values.l2announcements.enabled: with false, Cilium does not announce "
            "network.loadBalancers; set bgpControlPlane.enabled, or route them yourself"
        )
