"""Nodes as system containers."""

from kubewright.operations.machines.docker.hypervisor import Docker

__all__ = ["Docker"]
