"""The distributions, as the steps see them."""

from pkgutil import resolve_name

from kubewright.model.run import Job
from kubewright.operations.distributions.base import Distribution


def distribution_for(job: Job) -> Distribution:
    kind: type[Distribution] = resolve_name(job.plan.distribution_spec.distribution)
    return kind(job)
