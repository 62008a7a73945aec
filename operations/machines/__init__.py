"""The hypervisors, as the steps see them."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the Docker provider's process imports this too
    from kubewright.model.run import Job
    from kubewright.operations.machines.base import Hypervisor


def hypervisor_for(job: "Job") -> "Hypervisor":
    kind: type[Hypervisor] = resolve_name(job.plan.backend_spec.hypervisor)
    return kind(job)
