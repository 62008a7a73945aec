"""Cilium's values, and Hubble's certificates."""

from ipaddress import ip_network
from urllib.parse import urlsplit

from kubewright.model.addons import load_balancers
from kubewright.model.addons.objects import Leaf
from kubewright.model.addons.values import Values, lookup, nested, placement
from kubewright.model.merge import merge
from kubewright.model.plan import API_PORT, CONTROL_PLANE_TAINT, Cilium, Plan
from kubewright.model.versions import minor

KUBEPRISM_PORT = 7445

TALOS: Values = {
    # KubePrism balances over the control planes from every node, so the network never depends on the VIP.
    "k8sServiceHost": "localhost",
    "k8sServicePort": KUBEPRISM_PORT,
    "cgroup": {"autoMount": {"enabled": False}, "hostRoot": "/sys/fs/cgroup"},
    # The chart's lists hold SYS_MODULE, which Talos grants to no container.
    "securityContext": {
        "capabilities": {
            "ciliumAgent": [
                "CHOWN",
                "KILL",
                "NET_ADMIN",
                "NET_RAW",
                "IPC_LOCK",
                "SYS_ADMIN",
                "SYS_RESOURCE",
                "DAC_OVERRIDE",
                "FOWNER",
                "SETGID",
                "SETUID",
            ],
            "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
        }
    },
}


def older_than(cilium: Cilium, release: int) -> bool:
    """False when the version is not known, as with a local chart."""
    return cilium.version is not None and (1, 0) <= minor(cilium.version) < (1, release)


def has_gateway_api(cilium: Cilium) -> bool:
    return bool(lookup(cilium.values, "gatewayAPI.enabled", cilium.gateway_api))


def values(plan: Plan, cilium: Cilium) -> Values:
    own: Values = {
        "kubeProxyReplacement": True,
        # Without these an edited value changes a ConfigMap that running pods never read again.
        "rollOutCiliumPods": True,
        "envoy": {"rollOutPods": True},
        "operator": {"rollOutPods": True, "replicas": _operator_replicas(plan)},
    }
    if plan.network.bgp:
        own["bgpControlPlane"] = {"enabled": True}
    if any(pool.announce == "l2" for pool in plan.network.address_pools.values()):
        # Each announced Service renews a lease every two seconds; the default of 10 requests a second is soon used up.
        own |= {"l2announcements": {"enabled": True}, "k8sClientRateLimit": {"qps": 50, "burst": 100}}
    if has_gateway_api(cilium):
        own["gatewayAPI"] = {"enabled": True, "gatewayClass": {"create": "true"}}
    secrets = (nested(f"{path}.existingSecret", leaf.secret) for path, leaf in hubble_leaves(cilium).items())
    return merge(own, _distribution(plan, cilium), _addressing(plan, cilium), _hubble(cilium), *secrets, cilium.values)


def _operator_replicas(plan: Plan) -> int:
    """Replicas refuse to share a node, and tolerate no taint of the user's."""
    return 2 if sum(node.takes_pods(CONTROL_PLANE_TAINT.key) for node in plan.nodes) >= 2 else 1


def _distribution(plan: Plan, cilium: Cilium) -> Values:
    if cilium.via_vip:
        return {"k8sServiceHost": plan.network.vip, "k8sServicePort": API_PORT}
    if not plan.distribution_spec.api_proxy:
        endpoint = urlsplit(plan.endpoint or "")
        return {"k8sServiceHost": endpoint.hostname, "k8sServicePort": endpoint.port or 443}
    if any(node.talos and node.talos.patched("machine.features.hostDNS.forwardKubeDNSToHost") for node in plan.nodes):
        # BPF host routing never delivers CoreDNS's queries to the host's link-local resolver.
        return merge(TALOS, {"bpf": {"hostLegacyRouting": True}})
    return TALOS


def _addressing(plan: Plan, cilium: Cilium) -> Values:
    ranges = {ip_network(pods).version: pods for pods in plan.network.pods}
    masks = {4: plan.network.node_mask4, 6: plan.network.node_mask6}
    own: Values = {f"ipv{family}": {"enabled": family in ranges} for family in masks}
    pool: Values = {}
    for family, pods in ranges.items():
        # Read only if the user picks `cluster-pool`, whose own default of 10.0.0.0/8 swallows many a LAN.
        pool |= {f"clusterPoolIPv{family}PodCIDRList": [pods], f"clusterPoolIPv{family}MaskSize": masks[family]}
        if cilium.values.get("routingMode") == "native":
            own[f"ipv{family}NativeRoutingCIDR"] = pods
    return own | {"ipam": {"mode": "kubernetes", "operator": pool}}


def _hubble(cilium: Cilium) -> Values:
    if not lookup(cilium.values, "hubble.enabled", cilium.hubble):
        return {"hubble": {"enabled": False}}
    # Helm would take a `method` for granted; a user who names one wants the chart to issue the certificates.
    auto = {"enabled": lookup(cilium.values, "hubble.tls.auto.method") is not None}
    own = {"hubble": {"enabled": True, "relay": {"enabled": True, "rollOutPods": True}, "tls": {"auto": auto}}}
    return merge(own, placement(cilium, "hubble.relay.", "hubble.ui.", "certgen."))


def hubble_leaves(cilium: Cilium) -> dict[str, Leaf]:
    """The certificates that the chart will mount and nobody else supplies, by their place in its values."""
    merged = merge(_hubble(cilium), cilium.values)

    def on(path: str, default: bool = False) -> bool:
        return bool(lookup(merged, f"hubble.{path}", default))

    if not on("enabled") or on("tls.auto.enabled"):
        return {}
    cluster = lookup(merged, "cluster.name", "default")
    tls = on("tls.enabled", default=True)
    relay = tls and on("relay.enabled")
    relay_tls = relay and on("relay.tls.server.enabled")
    server, client = ("server_auth",), ("client_auth",)
    table = (
        (tls, "tls.server", "server", f"*.{cluster}.hubble-grpc", server + client),
        (relay, "relay.tls.client", "relay-client", "*.hubble-relay", client),
        (relay_tls, "relay.tls.server", "relay-server", "*.hubble-relay", server),
        (relay_tls and on("ui.enabled"), "ui.tls.client", "ui-client", "*.hubble-ui", client),
        (on("metrics.tls.enabled"), "metrics.tls.server", "metrics-server", f"{cluster}.hubble-metrics", server),
    )
    return {
        f"hubble.{path}": Leaf(f"hubble-{secret}-tls", (f"{name}.cilium.io",), uses)
        for wanted, path, secret, name, uses in table
        if wanted and not on(f"{path}.existingSecret") and not on(f"{path}.cert")
    }


def load_balancer_objects(plan: Plan, cilium: Cilium) -> list[Values]:
    return load_balancers.objects(plan, cilium, "v2alpha1" if older_than(cilium, 18) else "v2")
