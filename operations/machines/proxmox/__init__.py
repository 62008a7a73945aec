"""Proxmox VE, through its API and with a token alone."""

from kubewright.operations.machines.proxmox.hypervisor import Proxmox

__all__ = ["Proxmox"]
