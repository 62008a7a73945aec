"""Kubernetes from kubeadm, on any Linux with systemd that answers over SSH."""

from kubewright.operations.distributions.kubeadm.distribution import Kubeadm

__all__ = ["Kubeadm"]
