"""The changes to a running node. Each returns once it has taken effect."""

import time
from functools import partial

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.distributions.talos import factory
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.drift import RESTARTS_API_SERVER, installer_reasons
from kubewright.operations.distributions.talos.machine_config import MachineConfig, minor, talos_of
from kubewright.operations.distributions.talos.talosctl import Failure, client_version
from kubewright.operations.reporting.progress import NotYet, say, wait

# The keys of the machine config from which Talos makes the spec of each part of Kubernetes
_SOURCES = {
    "kubelet": {"machine.kubelet"},
    "kube-apiserver": RESTARTS_API_SERVER,
    "kube-controller-manager": {"cluster.controllerManager"},
    "kube-scheduler": {"cluster.scheduler"},
}
_GRACE = 5  # seconds. Talos's controllers need milliseconds, but not every edit gives another spec


def install(job: Job, node: Node, api: Api) -> None:
    """Another Talos version, or other extensions. Talos keeps the node's data, and reboots."""
    talos, rollout = talos_of(node), job.plan.rollout
    factory.submit(job.plan.talos_factory, talos)
    boot = api.boot_id()
    request = partial(api.upgrade, talos.installer, minor(client_version()), rollout.timeout)
    say(node.name, f"installing {talos.installer}")
    wait(node.name, "Talos to accept the upgrade", request, rollout.health_timeout, interval=2)
    _await_boot(job, node, api, boot)
    if left := wait(node.name, "its version", lambda: list(installer_reasons(node, api)), rollout.timeout):
        raise KubewrightError(f"it came back with the system that it had, and still lacks: {', '.join(left)}")


def reboot_into(job: Job, node: Node, api: Api, config: MachineConfig) -> None:
    boot = api.boot_id()
    api.apply(config.text, "staged")
    say(node.name, "rebooting")
    api.call("reboot", "--wait=false")
    _await_boot(job, node, api, boot)


def apply_live(job: Job, node: Node, api: Api, old: MachineConfig, new: MachineConfig) -> None:
    """Returns once nothing that is about to restart can pass for healthy. Whether it comes back is not awaited.

    Talos answers first, then writes new specs, and only then stops the kubelet.
    """
    changed, timeout = set(old.differences(new)), job.plan.rollout.timeout

    def look() -> tuple[dict[str, object], object]:
        specs = api.resources("kubeletspecs") | (api.resources("staticpods") if node.is_control_plane else {})
        kubelet = api.resources("services").get("kubelet")  # made anew each time that it starts
        versions = {name: spec["metadata"]["version"] for name, spec in specs.items()}
        return versions, kubelet and kubelet["metadata"]["created"]

    before, old_kubelet = wait(node.name, "its Talos API", look, timeout, interval=1)
    expected = [name for name, keys in _SOURCES.items() if name in before and changed & keys]
    api.apply(new.text, "no-reboot")
    applied = time.monotonic()

    def seen() -> None:
        patient = time.monotonic() - applied < _GRACE
        versions, kubelet = look()
        if patient and (unmoved := [name for name in expected if versions.get(name) == before[name]]):
            raise NotYet(f"it has no new spec for {', '.join(unmoved)}")
        if versions.get("kubelet") != before.get("kubelet") and kubelet and kubelet == old_kubelet:
            raise NotYet("the old kubelet still runs")

    wait(node.name, "Talos to act on the config", seen, timeout + _GRACE)


def _await_boot(job: Job, node: Node, api: Api, old_boot: str) -> None:
    def rebooted() -> None:
        try:
            boot = api.boot_id() if api.listens() else None
        except Failure:
            boot = None
        if boot in (None, old_boot):
            raise NotYet("it has not gone down yet" if boot else "its Talos API does not answer")

    wait(node.name, "the reboot", rebooted, job.plan.rollout.timeout, interval=1)
