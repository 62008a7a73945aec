"""Whether a node is a member. A wrong "no" would let a second etcd cluster start beside the first."""

from kubewright.model.errors import NodeError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.talosctl import Failure, Untrusted

IN_SERVICE = ("booting", "running")


def presence(node: Node, api: Api) -> Presence:
    """Never PARTIAL: a control plane that has a config and no data keeps trying to join, and needs no wiping."""
    # A node may get its config, or lose it, between two calls. Only a stranger fails both of them time after time.
    for _ in range(3):
        if not api.listens():
            return Presence.UNREACHABLE
        try:
            return _configured(node, api)
        except Failure as failure:
            if failure.code != "Unavailable":
                return Presence.UNREACHABLE
            if (macs := api.maintenance_macs()) is not None:
                if node.mac.lower() not in macs:
                    raise _stranger(node, f"a Talos machine without the MAC address {node.mac}") from None
                return Presence.BLANK
            if not isinstance(failure, Untrusted):
                return Presence.UNREACHABLE
    raise _stranger(node, "a Talos node of another cluster")


def _configured(node: Node, api: Api) -> Presence:
    # The API is up before /var is mounted. These folders are missing until then, which is a Failure and not "empty".
    entries = api.entries("/var/lib/etcd" if node.is_control_plane else "/var/lib/kubelet")
    # Asked last, so that a node which began to shut down in the meantime is not believed.
    if api.status().get("stage") not in IN_SERVICE:
        return Presence.UNREACHABLE
    return Presence.MEMBER if entries or not node.is_control_plane else Presence.BLANK


def _stranger(node: Node, what: str) -> NodeError:
    return NodeError(node.name, "probe", f"{what} answers at {node.address}; give the pool another firstAddress")
