"""How to reach a stack's Proxmox cluster, for the processes that Pulumi starts with old inputs or with none."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from kubewright.model.config.proxmox import ProxmoxConfig
from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Frozen, Plan, Proxmox
from kubewright.model.planner.proxmox import reaching
from kubewright.tools.project_files import read_config

_PREFIX = "KUBEWRIGHT_PROXMOX_ACCESS_"


class Access(Frozen):
    """Stored in the state, and read by whichever later version runs a refresh or a deletion."""

    proxmox: Proxmox
    lost_hosts: tuple[str, ...] = ()

    @classmethod
    def of(cls, plan: Plan) -> Self:
        assert plan.proxmox
        parts = plan.proxmox.model_dump(include={"endpoint", "more_endpoints", "insecure", "ca_file"})
        return cls(proxmox=Proxmox(**parts), lost_hosts=plan.lost_hosts)

    @classmethod
    def in_file(cls, path: Path, endpoints: Collection[str]) -> Self | None:
        """What a stack file says today, if it is sound, readable without Pulumi, and of the cluster at these URLs."""
        try:
            given = ProxmoxConfig.model_validate(read_config(path).get("kubewright:proxmox"))
        except (KubewrightError, ValidationError):
            return None
        proxmox = None if set(given.endpoint).isdisjoint(endpoints) else reaching(given)
        return cls(proxmox=proxmox, lost_hosts=given.lost_hosts) if proxmox else None

    def as_mapping(self) -> dict[str, str]:
        """For a provider's `env_var_mappings`: the one thing that Pulumi stores for a plugin and never compares.

        It can only give a variable a second name, so the name is the message. An input would be a diff for a running
        stack, and an error for a plugin without the escort.
        """
        return {"PATH": _PREFIX + self.model_dump_json(exclude_defaults=True).encode().hex()}

    @classmethod
    def from_environment(cls) -> Self | None:
        name = next((name for name in os.environ if name.startswith(_PREFIX)), None)
        return cls.model_validate_json(bytes.fromhex(name.removeprefix(_PREFIX))) if name else None
