"""Runs before Pulumi deletes a machine outside `destroy`, and refuses while it is a member. It changes nothing."""

from kubewright.model.errors import KubewrightError
from kubewright.model.run import Watch
from kubewright.operations.etcd import Etcd
from kubewright.operations.https import Unavailable
from kubewright.operations.kube import Kube


def _is_member(watch: Watch) -> bool:
    nodes = Kube(watch.kubernetes, watch.servers).nodes()
    if watch.node in nodes:
        return True
    control_planes = [
        address["address"]
        for node in nodes.values()
        if "node-role.kubernetes.io/control-plane" in node["metadata"].get("labels", {})
        for address in node["status"].get("addresses", [])
        if address["type"] == "InternalIP"
    ]
    return any(member.name == watch.node for member in Etcd(watch.etcd, [*control_planes, *watch.servers]).members())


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
