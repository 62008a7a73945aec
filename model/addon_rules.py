"""Add-on settings that cannot work, and edits to Cilium that would take the network from a running cluster."""

from collections.abc import Iterator

from kubewright.model.addons import load_balancers, pool_objects
from kubewright.model.addons.cilium import older_than
from kubewright.model.addons.values import lookup
from kubewright.model.corrections import subnet_ends, usable
from kubewright.model.errors import Mistake
from kubewright.model.plan import Cilium, Plan
from kubewright.model.versions import dotted, minor
from kubewright.model.words import ANEW, some

_REPLACEMENT = "addons.cilium.values.kubeProxyReplacement"


def mistakes(plan: Plan) -> Iterator[Mistake]:
    return (Mistake(message, message) for message in _unworkable(plan))


def _unworkable(plan: Plan) -> Iterator[str]:
    cilium = plan.addons.cilium
    if cilium and not cilium.replaces_kube_proxy:
        if load_balancers.selectors(plan, "l2"):
            yield (
                f"{_REPLACEMENT}: with false, Cilium cannot announce network.loadBalancers; "
                "remove one of the two, or announce them by BGP and set l2announcements.enabled to false"
            )
        if cilium.gateway_api:
            yield f"{_REPLACEMENT}: with false, Cilium cannot serve the Gateway API; remove it, or turn gatewayApi off"
    if cilium and plan.network.bgp and older_than(cilium, 16):
        yield f"network.bgp: needs Cilium 1.16 or later, not {cilium.version}; raise addons.cilium.version"
    for block in plan.network.load_balancers:
        if not usable(block, subnet_ends(plan.network)):
            yield f"network.loadBalancers: {block} is the subnet's network or broadcast address; pick another"


def refusals(old: Plan, new: Plan) -> Iterator[str]:
    if old.addons.cilium and new.addons.cilium:
        yield from _cilium(old.addons.cilium, new.addons.cilium)
    if moved := pool_objects.moved(old.network, new.network):
        yield (
            f"network.loadBalancers: {some(moved)} would go to a pool with another selector, and Cilium would give "
            "their Services other addresses; keep the selectors alike, or remove them in one `pulumi up` and add "
            "them in the next (a Service gets its address back by the annotation lbipam.cilium.io/ips)"
        )
    yield from _moved_objects(old, new)


def _moved_objects(old: Plan, new: Plan) -> Iterator[str]:
    """Helm refuses another release's object, and the release that loses it would delete it."""
    owners = {each.place(it): name for name, each in old.addons.manifests.items() for it in each.members}
    for name, each in new.addons.manifests.items():
        if taken := [it for it in each.members if owners.get(each.place(it), name) != name]:
            yield (
                f"addons.manifests.{name}: {some(taken, 3)} cannot move here from {owners[each.place(taken[0])]} "
                "(a renamed set is a new one); put that back, or delete the objects in an earlier `pulumi up`"
            )


def _cilium(was: Cilium, now: Cilium) -> Iterator[str]:
    if was.namespace != now.namespace:
        yield (
            f"addons.cilium.namespace: cannot change from {was.namespace} to {now.namespace} once the cluster exists, "
            f"as that uninstalls the pod network; {ANEW}"
        )
    # A Plan that says false and does not know of a kube-proxy may have none, and must be able to go back.
    if was.replaces_kube_proxy != now.replaces_kube_proxy and (was.replaces_kube_proxy or was.beside_kube_proxy):
        yield (
            f"{_REPLACEMENT}: cannot change to {str(now.replaces_kube_proxy).lower()} once the cluster exists, "
            f"as kube-proxy is installed or left out at its start; {ANEW}"
        )
    modes = [str(lookup(each.values, "ipam.mode", "kubernetes")) for each in (was, now)]
    if set(modes) == {"kubernetes", "cluster-pool"} and not now.install_only:
        yield (
            f"addons.cilium.values.ipam.mode: cannot change from {modes[0]} to {modes[1]} once the cluster exists, "
            f"as running pods would keep addresses that go to other nodes; {ANEW}"
        )
    if was.version and now.version and not now.install_only:
        before, after = minor(was.version), minor(now.version)
        below, above = (before[0], before[1] - 1), (before[0], before[1] + 1)
        if not below <= after <= above:
            yield (
                f"addons.cilium.version: {now.version} skips a minor version from {was.version}, and Cilium moves "
                f"one at a time; go to the latest {dotted(above if after > before else below)} first"
            )
