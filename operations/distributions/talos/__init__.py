"""Talos Linux, driven through talosctl."""

from kubewright.operations.distributions.talos.distribution import Talos

__all__ = ["Talos"]
