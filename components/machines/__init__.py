"""The back ends that make machines. The Docker provider's process imports this too, so it loads nothing."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubewright.components.machines.base import Backend
    from kubewright.model.plan import Plan


def backend_for(plan: "Plan") -> "type[Backend]":
    kind: type[Backend] = resolve_name(plan.backend_spec.backend)
    return kind
