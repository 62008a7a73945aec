"""`distribution: slurm`: slurmctld on the control planes, and a partition for each pool of workers."""

from kubewright.operations.distributions.slurm.distribution import Slurm

__all__ = ["Slurm"]
