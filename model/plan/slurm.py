"""Slurm's settings, users and folders."""

from typing import Annotated, Any

from kubewright.model.effects import Edit, just, keys
from kubewright.model.plan.base import Frozen


class User(Frozen):
    uid: int
    ssh_keys: tuple[str, ...] = ()


def _users(slurm: "Slurm") -> Any:
    """As mappings, in which an encrypted key compares as equal to the clear one in the state."""
    return slurm.model_dump(include={"users"})["users"]


class Slurm(Frozen):
    settings: Annotated[dict[str, str], Edit("update", "cluster.slurm.settings", "slurm.conf", keys)] = {}
    # by pool
    partitions: Annotated[dict[str, dict[str, str]], Edit("update", "cluster.slurm.partitions", show=keys)] = {}
    users: Annotated[dict[str, User], Edit("update", "cluster.slurm.users", show=keys, of=_users)] = {}
    shared: Annotated[str | None, Edit("update", "cluster.slurm.shared", "shared folder")] = None
    state_share: Annotated[str | None, Edit("fixed", "cluster.slurm.stateShare")] = None
    other_devices: Annotated[tuple[str, ...], Edit("update", "cluster.slurm.otherDevices", "GPUs", just())] = ()
