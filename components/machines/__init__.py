"""The back ends that make machines."""

from pkgutil import resolve_name

from kubewright.components.machines.base import Backend
from kubewright.model.plan import Plan


def backend_for(plan: Plan) -> type[Backend]:
    kind: type[Backend] = resolve_name(plan.backend_spec.backend)
    return kind
