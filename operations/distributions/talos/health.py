"""Whether the container runtime, the kubelet and the static pods run well, and with the node's present config."""

from collections.abc import Iterator
from typing import Any

from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.talos import certificate
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.machine_config import API_NAMES, MachineConfig

_PODS = {"kube-apiserver": "apiServer", "kube-controller-manager": "controllerManager", "kube-scheduler": "scheduler"}
_EMPTY: tuple[object, ...] = ("", "0", "false", "null", [], {})  # Go leaves these out of a kubelet's configuration


def ailments(job: Job, node: Node, api: Api) -> Iterator[str]:
    """The likeliest cause first, and each call only when it is reached."""
    services = api.get("services")
    for name in ("cri", "kubelet"):
        if name not in services:
            yield f"{name} is not running"
        elif not services[name]["healthy"]:
            yield f"{name} has not passed its health check"
    config = MachineConfig(api.get("machineconfig")["v1alpha1"])
    section, spec = config.at("machine.kubelet") or {}, api.get("kubeletspecs").get("kubelet", {})
    yield from _not_taken("kubelet", section, spec.get("image"), spec.get("args", []))
    for key, value in section.get("extraConfig", {}).items():
        if value not in _EMPTY and key not in spec.get("config", {}):
            yield _refused("kubelet", f"extraConfig.{key}")
    if node.is_control_plane:
        authority = job.identity.kubernetes
        yield from _static_pods(node, api, Kube(authority, [node.address], patience=0), config)
        given = [name for name in job.plan.api_names if name in (config.at(API_NAMES) or [])]
        for name in certificate.lacking(authority, node.address, given) if given else ():
            yield f"kube-apiserver's certificate lacks {name}"


def _static_pods(node: Node, api: Api, kube: Kube, config: MachineConfig) -> Iterator[str]:
    specs, statuses = api.get("staticpods"), api.get("staticpodstatus")
    for name, key in _PODS.items():
        if config.at(f"machine.controlPlane.{key}.disabled") == "true":
            continue
        if not (spec := specs.get(name)):
            yield f"Talos has not started {name}"
            continue
        wanted = spec["spec"]["containers"][0]
        yield from _not_taken(name, config.at(f"cluster.{key}") or {}, wanted["image"], wanted["command"])
        running = _container(statuses.get(f"kube-system/{name}-{node.name}", {}))
        if not running.get("ready"):
            reason = running.get("state", {}).get("waiting", {}).get("reason")
            yield f"{name} is not ready{f' ({reason})' if reason else ''}"
        if name == "kube-apiserver":
            kube.require_ready(node.address)  # its pod has no probe
        # Talos's status may be of the pod before, and does not say. The mirror pod names both version and container.
        mirror = kube.find(f"/api/v1/namespaces/kube-system/pods/{name}-{node.name}") or {}
        current = spec["metadata"]["annotations"].items() <= mirror.get("metadata", {}).get("annotations", {}).items()
        if not current or _container(mirror.get("status", {})).get("containerID") != running.get("containerID"):
            yield f"{name} has yet to restart with its present configuration"


def _container(status: dict[str, Any]) -> dict[str, Any]:
    return dict(next(iter(status.get("containerStatuses") or []), {}))


def _not_taken(program: str, section: dict[str, Any], image: str | None, arguments: list[str]) -> Iterator[str]:
    """Talos accepts a config with a flag that it keeps to itself, and then runs on with the old one until it boots."""
    if section.get("image", image) != image:
        yield _refused(program, "image")
    for flag, values in section.get("extraArgs", {}).items():
        # Some flags are merged with Talos's own values.
        given = {part for each in arguments if each.startswith(f"--{flag}=") for part in _parts(each.partition("=")[2])}
        if not _parts(values if isinstance(values, str) else ",".join(values)) <= given:
            yield _refused(program, f"--{flag}")


def _parts(value: str) -> set[str]:
    return {part.strip() for part in value.split(",")} - {""}


def _refused(program: str, setting: str) -> str:
    return f"Talos has not given {program} its {setting}; `talosctl logs controller-runtime` says why"
