"""What Talos's controllers make of the machine config: the kubelet's spec, and the static pods.

A controller that fails leaves its last output in place. Nothing but its log says so.
"""

import functools
import subprocess
import time
from dataclasses import dataclass

from kubewright.tools import node_image
from tests.talos.double.client import Failed

PODS = {"kube-apiserver": "apiServer", "kube-controller-manager": "controllerManager", "kube-scheduler": "scheduler"}
DELAY = 0.5  # the controllers act after the API has answered
# Some of the flags that Talos keeps to itself, and some of the fields of a KubeletConfiguration
DENIED = {
    "kubelet": {"bootstrap-kubeconfig", "kubeconfig", "config", "cert-dir"},
    "kube-apiserver": {"etcd-servers", "client-ca-file", "encryption-provider-config", "tls-cert-file"},
    "kube-controller-manager": {"root-ca-file", "service-account-private-key-file"},
    "kube-scheduler": {"kubeconfig", "config"},
}
KUBELET_FIELDS = {"providerID", "registerWithTaints", "maxPods", "serverTLSBootstrap", "featureGates"}


@dataclass(frozen=True)
class Versioned:
    """A resource. Its version starts at 1 with each boot, and rises only when the spec changes."""

    spec: dict
    version: int = 1
    source: dict | None = None  # the section of the machine config that it was made from
    created: float = 1


@functools.cache
def complaint(program, *flags):
    """What the real program says to these flags as it exits, or nothing if it takes them."""
    if not flags:
        return ""
    done = subprocess.run([node_image.binary(program), *flags, "--version"], capture_output=True, text=True)
    return done.stderr.strip().splitlines()[-1] if done.returncode else ""


def flags(program, section):
    extra = section.get("extraArgs", {})
    for name in DENIED[program] & extra.keys():
        raise Failed(f'controller failed: extra arg "{name}" is not allowed')
    return [f"--{name}={value}" for name, value in sorted(extra.items())]


class Specs:
    def __init__(self, machine):
        self.machine, self.kubelet, self.pods, self._sections = machine, None, {}, {}
        machine.repeat("controller-runtime", self._kubelet, DELAY)
        if machine.config.is_control_plane:
            machine.repeat("controller-runtime", self._pods, DELAY)

    def _kubelet(self):
        section = self.machine.config.machine["kubelet"]
        if self.kubelet and self.kubelet.source != section:
            time.sleep(DELAY)
        for name in section.get("extraConfig", {}).keys() - KUBELET_FIELDS:
            raise Failed(f'controller failed: error unmarshalling extra kubelet configuration: unknown field "{name}"')
        spec = {
            "image": section["image"],
            "args": flags("kubelet", section),
            "extraMounts": section.get("extraMounts", []),
            "config": {name: value for name, value in section.get("extraConfig", {}).items() if value},
        }
        self.kubelet = _next(self.kubelet, spec, section)

    def _pods(self):
        config, plane = self.machine.config, self.machine.control_plane
        if not plane or not plane.etcd.healthy:
            return
        endpoint = config.cluster["controlPlane"]  # the API server's issuer
        for key in PODS.values():
            self._sections[key] = _next(
                self._sections.get(key), config.cluster[key] | endpoint if key == "apiServer" else config.cluster[key]
            )
        pods = dict(self.pods)
        for name, key in PODS.items():
            if config.machine.get("controlPlane", {}).get(key, {}).get("disabled"):
                pods.pop(name, None)
                continue
            section = config.cluster[key]
            notes = {"talos.dev/secrets-version": "1", "talos.dev/config-version": str(self._sections[key].version)}
            if key == "apiServer":  # one version stands for the config files of both
                notes["talos.dev/config-file-version"] = f"111{self._sections['scheduler'].version}"
            container = {"name": name, "image": section["image"], "command": [name, *flags(name, section)]}
            metadata = {"name": name, "namespace": "kube-system", "annotations": notes}
            pods[name] = _next(pods.get(name), {"metadata": metadata, "spec": {"containers": [container]}}, section)
        self.pods = pods


def _next(old, spec, source=None):
    return Versioned(spec, old.version + (old.spec != spec) if old else 1, source)
