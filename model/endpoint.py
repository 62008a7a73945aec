"""When `cluster.endpoint` may move on a running cluster."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from kubewright.model.compare import is_sealed

if TYPE_CHECKING:
    from kubewright.model.plan import Plan


def host(plan: "Plan") -> str:
    return "" if is_sealed(plan.endpoint) else urlsplit(plan.endpoint or "").hostname or ""


def shared_names(plan: "Plan") -> list[str]:
    """Those in every API server's certificate."""
    return list(dict.fromkeys(filter(None, (plan.network.vip, host(plan), *plan.api_names))))


def _addresses(plan: "Plan") -> set[str]:
    return {each for node in plan.control_planes for each in (node.address, node.address6) if each}


def is_fixed(old: "Plan", new: "Plan") -> bool:
    """It is a control plane's own address, and that would change with it."""
    return not (old.network.vip or new.network.vip) and host(new) in _addresses(new) - _addresses(old)


def _moved_beside_vip(plan: "Plan") -> bool:
    """Then only people use the endpoint."""
    return bool(plan.first_endpoint and plan.network.vip) and not plan.distribution_spec.api_proxy


def refusals(old: "Plan", new: "Plan") -> Iterator[str]:
    """Nodes move one at a time, so both names must work at every API server for the whole of the run."""
    stays = old.endpoint == new.endpoint or not (host(old) and host(new))
    if stays or old.network.vip != new.network.vip or _moved_beside_vip(new) or is_fixed(old, new):
        return
    before, after = {*shared_names(old), *_addresses(old)}, {*shared_names(new), *_addresses(old)}
    if host(new) not in before:
        yield (
            f"cluster.endpoint: the API's certificate lacks {host(new)}; "
            "add it to cluster.apiNames and run `pulumi up`, then move the endpoint"
        )
    elif host(old) not in after and (after - before or set(old.api_names) - after):
        yield (
            f"cluster.apiNames: this edit would drop {host(old)} from the API's certificate while nodes move away "
            "from it; list it too, and remove it in a later `pulumi up`"
        )
    elif held := [node.name for node in new.control_planes if node.name in (*old.rollout.hold, *new.rollout.hold)]:
        yield (
            f"cluster.endpoint: {held[0]} is held, so its certificate may lack {host(new)}; "
            "release it and run `pulumi up`, then move the endpoint"
        )


def for_runs(plan: "Plan") -> str | None:
    """Where `up` itself reaches the API. A new name is in no certificate until the rollout, which Cilium precedes."""
    from kubewright.model.plan import API_PORT  # the Plan imports this module

    return f"https://{plan.network.vip}:{API_PORT}" if _moved_beside_vip(plan) else plan.endpoint
