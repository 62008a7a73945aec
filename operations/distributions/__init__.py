"""The distributions, as the steps see them."""

from pkgutil import resolve_name

from kubewright.model.run import Job
from kubewright.operations.distributions.base import Distribution

# By name, so that a step imports only the one that it needs.
DISTRIBUTIONS = {
    "kubeadm": "kubewright.operations.distributions.kubeadm:Kubeadm",
    "none": "kubewright.operations.distributions.bare:Bare",
    "talos": "kubewright.operations.distributions.talos:Talos",
}


def distribution_for(job: Job) -> Distribution:
    kind: type[Distribution] = resolve_name(DISTRIBUTIONS[job.plan.distribution])
    return kind(job)
