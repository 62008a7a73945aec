"""Runs before Pulumi deletes a machine outside `destroy`, and refuses while it is a member. It changes nothing."""

from pkgutil import resolve_name

from kubewright.model.errors import KubewrightError
from kubewright.model.labels import CONTROL_PLANE
from kubewright.model.run import Watch
from kubewright.model.specs import DISTRIBUTIONS
from kubewright.operations.clients.etcd import Etcd, Member
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.clients.kube import PATIENCE, Kube
from kubewright.operations.distributions.talos import vip
from kubewright.operations.distributions.talos.api import credentials
from kubewright.operations.distributions.talos.etcd import TalosEtcd

_TALOS_GATEWAY = 2383  # from Talos 1.14


def _members(watch: Watch, addresses: list[str], on_talos: bool) -> list[Member]:
    if watch.talos:
        return TalosEtcd(credentials(watch.talos), addresses).members()
    try:
        return Etcd(watch.etcd, addresses).members()
    except Unavailable:
        if not on_talos:
            raise
    try:
        return Etcd(watch.etcd, addresses, _TALOS_GATEWAY).members()
    except Unavailable:
        raise Unavailable(
            "etcd does not answer, and an earlier release gave this guard no key to the Talos API. If `talosctl etcd "
            f"members` does not list the node, remove {watch.node}-guard with `pulumi state delete`"
        ) from None


def _is_member(watch: Watch) -> bool:
    if watch.login:
        return bool(resolve_name(DISTRIBUTIONS[watch.login.distribution].distribution).is_member(watch))
    # A guard knows only the VIP, and Talos moves that off a dead node once its lease has run out.
    nodes = Kube(watch.kubernetes, watch.servers, PATIENCE + (vip.LEASE if watch.talos else 0)).nodes()
    if watch.node in nodes:
        return True
    control_planes = [
        address["address"]
        for node in nodes.values()
        if CONTROL_PLANE in node["metadata"].get("labels", {})
        for address in node["status"].get("addresses", [])
        if address["type"] == "InternalIP"
    ]
    on_talos = any(node["status"].get("nodeInfo", {}).get("osImage", "").startswith("Talos") for node in nodes.values())
    return any(member.name == watch.node for member in _members(watch, [*control_planes, *watch.servers], on_talos))


def guard(watch: Watch) -> None:
    try:
        if not _is_member(watch):
            return
        reason = "it is still a member"
    except Unavailable as error:
        reason = f"it may still be a member: {error}"
    raise KubewrightError(
        f"{watch.node}: refusing to delete its machine, because {reason}. Raise the node's `generation` to rebuild "
        "it, or lower the count to remove it, and run `pulumi up` without --replace or --target."
    )
