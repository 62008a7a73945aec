"""The key `cluster.slurm`."""

import re
from typing import Annotated, Any

from pydantic import Field

from kubewright.model.config.documents import SshKey
from kubewright.model.config.section import Section
from kubewright.model.config.values import SCALAR_TYPES, Kind, Many, Name, matching, scalar, text, whole

_PATH = r"(/(?!\.\.?(/|$))[\w.+-]+)+"
_SYSTEM = ("bin", "boot", "dev", "etc", "lib", "lib64", "proc", "root", "run", "sbin", "sys", "tmp", "usr", "var")


def _value(value: Any) -> str:
    if re.search(r'[\x00-\x1f\x7f"\\]', written := text(scalar(value))):
        raise ValueError("holds a quote, a backslash or a line break, which slurm.conf cannot; remove it")
    return written


def _folder(value: Any) -> str:
    if len(path := text(value).rstrip("/")) > 255 or not re.fullmatch(_PATH, path, re.ASCII):
        raise ValueError("is not a folder's path; give an absolute one, like /shared")
    if path.split("/")[1] in _SYSTEM:
        raise ValueError("belongs to each node's own system; use another folder, like /shared or /home")
    return path


_Options = dict[
    Annotated[str, matching("name", "[A-Za-z][A-Za-z0-9]*", "is not a setting's name; write it like MaxTime")],
    Annotated[str, Kind("text", _value, type=SCALAR_TYPES)],
]
_Login = Annotated[
    str, matching("name", "[a-z][a-z0-9_-]{0,31}", "is not a user's name; use up to 32 lower-case letters and digits")
]
_Export = Annotated[
    str,
    matching("export", rf"[A-Za-z0-9][A-Za-z0-9.-]*:{_PATH}", "is not an NFS export; write it like nas:/slurm"),
]
_Device = Annotated[str, matching("device", r"[\w.:-]+", "is not a device; give its `mapping` or its `address`")]


class UserConfig(Section):
    uid: Annotated[int, whole(1000, 59999)] = Field(description="The user's id and group id, the same on every node.")
    ssh_keys: Many[SshKey] = Field((), description="Public keys with which the user logs in to the controllers.")


class SlurmConfig(Section):
    settings: _Options = Field({}, description="More lines of slurm.conf, by name. They win over the defaults.")
    partitions: dict[Name, _Options] = Field(
        {}, description="By worker pool: more settings of its partition, such as `MaxTime` or `Default`."
    )
    users: dict[_Login, UserConfig] = Field(
        {}, description="Accounts on every node. With any, only they and root may submit."
    )
    shared: Annotated[str, Kind("path", _folder)] | None = Field(
        None, description="A folder of the first controller that every node has at the same path."
    )
    state_share: _Export | None = Field(
        None, description="An NFS export for the controllers' state. Two controllers need it, except on Docker."
    )
    other_devices: Many[_Device] = Field(
        (), description="The mappings or addresses under `devices` that are not GPUs. All others count as one each."
    )
