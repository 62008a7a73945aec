"""The section `pools`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from kubewright.model.config import addresses as net
from kubewright.model.config.problems import show
from kubewright.model.config.section import Unreadable
from kubewright.model.config.settings import Settings
from kubewright.model.config.values import (
    DNS_LABEL,
    Flag,
    Kind,
    Many,
    Name,
    choice,
    whole,
)
from kubewright.model.plan import Role

MAX_NODES = 1000
MAX_VM_ID = 999_999_999


def _node_name(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(DNS_LABEL, value) or value.isdigit() or value == "localhost":
        raise ValueError(
            "is not a node's name; list each node in full, like lab-work-2 or athos: a host name of its own, "
            "with up to 63 lower-case letters, digits and inner hyphens"
        )
    return value


NodeName = Annotated[str, Kind("node", _node_name)]
Generation = Annotated[int, whole(0, 1_000_000)]
VmId = Annotated[int, whole(100, MAX_VM_ID)]
_HINTS = {
    **Settings.hints,
    **dict.fromkeys(
        ("bridge", "gateway", "subnet", "vlan"),
        "all nodes share the one under `network`; a further card goes under `nics`",
    ),
}


class NodeConfig(Settings):
    address: net.Address4 | None = Field(
        None, description="Its address. Required in a pool with no `count`. Default: counted from `firstAddress`."
    )
    address6: net.Address6 | None = Field(
        None, description="The same for IPv6. Default: as far into `subnet6` as `address` is into `subnet`."
    )
    vm_id: VmId | None = Field(
        None, description="On Proxmox: its VM id. Default: derived from the cluster's name and the address."
    )
    absent: Flag = Field(False, description="Removes this node. The others keep their names and addresses.")
    generation: Generation = Field(1, description="Raise it to rebuild this node.")
    host: net.HostName | None = Field(None, description="Pins this node to a host. Unpinned, it stays there.")
    mac: net.Mac | None = Field(None, description="Its first card's MAC address. Default: derived from its name.")

    hints: ClassVar[Mapping[str, str]] = _HINTS


_ROLES = {"controlplane": "control-plane", "control": "control-plane", "master": "control-plane", "workers": "worker"}


class PoolConfig(Settings):
    role: Annotated[Role, choice("control-plane", "worker", also=_ROLES)] = Field(
        description="Either control-plane or worker."
    )
    count: Annotated[int, whole(0, MAX_NODES)] | None = Field(
        None,
        description="How many nodes. They are named `<cluster>-<pool>-<n>`, from 1; lowering it removes the last. "
        "Without it the pool has the nodes that `nodes` lists.",
    )
    generation: Generation = Field(1, description="Raise it to rebuild every node of the pool.")
    first_address: net.Address4 | None = Field(
        None, description="The first node's address. The others follow it. Required with `count`."
    )
    first_address6: net.Address6 | None = Field(
        None, description="The same for IPv6. Default: as far into `subnet6` as `firstAddress` is into `subnet`."
    )
    hosts: Many[net.HostName] = Field(
        (), description="The hosts for this pool. Default: all. A node stays on its host while that is listed."
    )
    first_vm_id: VmId | None = Field(
        None,
        description="On Proxmox: the first node's VM id. Default: derived from the cluster's name and the address.",
    )
    nodes: dict[NodeName, NodeConfig] = Field(
        {}, description="With `count`, settings of single nodes by their full name. Without it, the nodes themselves."
    )

    hints: ClassVar[Mapping[str, str]] = _HINTS

    @property
    def size(self) -> int:
        """With the absent nodes."""
        if self.count is None and (self.first_address or not self.nodes):
            raise Unreadable("count")
        return len(self.nodes) if self.count is None else self.count


def _despite_a_bad_name(name: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """On the second reading, so that one pool's name does not hide the problems of all of them."""
    try:
        return handler(name)
    except ValidationError:
        if info.context:
            return show(name)
        raise


Pools = dict[Annotated[Name, WrapValidator(_despite_a_bad_name)], PoolConfig]
