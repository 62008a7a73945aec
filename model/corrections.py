"""What a built-in add-on needs because of the rest of its cluster, and when a running one gets it.

A new Kubewright must not roll an add-on by itself. So whatever changes a release's values or objects is a field of its
Chart, whose default means "as before", and is listed in `_needed`. A running release gets it with the next edit of that
add-on, or with an edit that changes the need.
"""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import Any

from kubewright.model import cloud_init_edits
from kubewright.model.charts import BUILT_IN
from kubewright.model.compare import changed_keys
from kubewright.model.plan import API_PORT, CONTROL_PLANE_TAINT, Chart, Network, Plan

WORDS = {
    "on_control_planes": "runs on a control plane when no worker takes it",
    "via_vip": "reaches the API by the VIP",
    "unusable": "keeps the subnet's network and broadcast addresses out of the pool",
}
IN_VALUES = ("on_control_planes", "via_vip")


def _needed(plan: Plan, release: str) -> dict[str, Any]:
    needed: dict[str, Any] = {"on_control_planes": True}
    if release == "cilium":
        vip = plan.network.vip
        needed["via_vip"] = (
            bool(vip and not plan.distribution_spec.api_proxy) and plan.endpoint != f"https://{vip}:{API_PORT}"
        )
        needed["unusable"] = subnet_ends(plan.network)
    return needed


def _built_in(plan: Plan) -> dict[str, Chart]:
    return {name: chart for name, chart in plan.addons.releases().items() if name in BUILT_IN}


def apply(plan: Plan, previous: Plan | None) -> Plan:
    plan = cloud_init_edits.with_due(plan, previous)
    corrected = {}
    for name, chart in _built_in(plan).items():
        fields = _needed(plan, name)
        was = _built_in(previous).get(name) if previous else None
        if previous and was and set(changed_keys(was.model_dump(), chart.model_dump())) <= set(fields):
            earlier = _needed(previous, name)
            fields |= {field: getattr(was, field) for field in fields if fields[field] == earlier[field]}
        corrected[BUILT_IN[name].field] = chart.model_copy(update=fields)
    return plan.model_copy(update={"addons": plan.addons.model_copy(update=corrected)})


def pending(plan: Plan) -> Iterator[str]:
    """Warnings of corrections that a release lacks, where that does harm."""
    yield from cloud_init_edits.pending(plan)
    harmless = {"on_control_planes"} if any(node.takes_pods() for node in plan.nodes) else set()
    for name, chart in _built_in(plan).items():
        moot = harmless | set(IN_VALUES if chart.install_only else ())
        for field, value in _needed(plan, name).items():
            if value and value != getattr(chart, field) and field not in moot:
                yield (
                    f"{BUILT_IN[name].key}: on a new stack it {WORDS[field]}; "
                    "edit any of this add-on's settings to get the same"
                )
    if plan.has_kubernetes and not any(node.takes_pods(CONTROL_PLANE_TAINT.key) for node in plan.nodes):
        yield (
            f"{plan.key(plan.nodes[0], 'taints')}: every node has a taint of yours, so CoreDNS and the add-ons may "
            "find none to run on; leave one pool without"
        )


def subnet_ends(network: Network) -> tuple[str, ...]:
    """The network and broadcast addresses that lie in a CIDR block of `loadBalancers`. No range may hold one."""
    ends = [subnet[0] for subnet in network.subnets]
    ends.append(ip_network(network.subnet)[-1])
    blocks = [ip_network(it) for pool in network.objects_of_pools.values() for it in pool.blocks if "/" in it]
    return tuple(str(end) for end in ends if any(end in block for block in blocks))


def usable(block: str, unusable: Sequence[str]) -> str | None:
    """An entry of `loadBalancers` without those addresses, or None if nothing is left.

    Cilium's `allowFirstLastIPs` would take both ends of every block, which Services may hold already.
    """
    if "/" not in block:
        return block
    addresses = ip_network(block)
    below, above = (int(str(addresses[end]) in unusable) for end in (0, -1))
    if below + above >= addresses.num_addresses:
        return None
    return f"{addresses[below]}-{addresses[-1 - above]}" if below or above else block
