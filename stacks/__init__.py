"""Kubewright as a Pulumi program (`main`) or as one component of yours (`Cluster`)."""

from kubewright.stacks.cluster import Cluster
from kubewright.stacks.program import main

__all__ = ["Cluster", "main"]
