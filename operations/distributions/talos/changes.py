"""The changes that disrupt a node. Each returns once it has taken effect."""

from typing import Any

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.model.run import Job
from kubewright.operations.distributions.talos import factory
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.drift import installer_reasons
from kubewright.operations.distributions.talos.machine_config import MachineConfig, talos_of
from kubewright.operations.distributions.talos.talosctl import Failure, Silence
from kubewright.operations.kube import Kube
from kubewright.operations.progress import NotYet, say, wait

_STATIC_PODS = {
    "kube-apiserver": ("cluster.apiServer", "cluster.controlPlane"),
    "kube-controller-manager": ("cluster.controllerManager",),
    "kube-scheduler": ("cluster.scheduler",),
}


def install(job: Job, node: Node, api: Api) -> None:
    """Another Talos version, or other extensions. Talos keeps the node's data, and reboots."""
    talos, rollout = talos_of(node), job.plan.rollout
    factory.submit(job.plan.talos_factory, talos)
    boot = api.boot_id()

    def request() -> None:
        try:
            # The answer comes after the node has pulled the image. Without --force it checks etcd first.
            api.call("upgrade", f"--image={talos.installer}", "--wait=false", timeout=rollout.timeout)
        except Silence:
            raise
        except Failure as failure:
            # A node that the hypervisor has just restarted may not be back in etcd yet.
            if "etcd" in str(failure) and "member count" not in str(failure):
                raise NotYet(str(failure)) from None
            raise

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


def restart_with(job: Job, node: Node, api: Api, old: MachineConfig, new: MachineConfig) -> None:
    """Talos restarts what the new config touches, some time after it has answered.

    Until then the node looks healthy, and a rollout that believed it would take the next API server down too.
    """
    changed = set(old.differences(new))
    pods = [pod for pod, keys in _STATIC_PODS.items() if node.is_control_plane and changed.intersection(keys)]
    before = _ready_containers(api) if pods else {}
    api.apply(new.text, "no-reboot")
    kube = Kube(job.identity.kubernetes, [each.address for each in job.plan.control_planes], patience=0)

    def restarted() -> None:
        now = _ready_containers(api) if pods else {}
        if waiting := [pod for pod in pods if now.get(pod) in (None, before.get(pod))]:
            raise NotYet(f"{', '.join(waiting)} did not come back")
        if old.kubernetes_version != new.kubernetes_version and (found := kube.find(f"/api/v1/nodes/{node.name}")):
            kubelet = found["status"]["nodeInfo"]["kubeletVersion"]
            if not kubelet.startswith(f"v{new.kubernetes_version}"):
                raise NotYet(f"the kubelet is at {kubelet}")

    wait(node.name, "Kubernetes to restart", restarted, job.plan.rollout.timeout, interval=1)


def _ready_containers(api: Api) -> dict[str, Any]:
    statuses = api.get("staticpodstatus")
    return {
        pod: container.get("containerID")
        for pod in _STATIC_PODS
        for name, status in statuses.items()
        if name.startswith(f"kube-system/{pod}-")
        for container in status.get("containerStatuses", [])
        if container.get("ready")
    }


def _await_boot(job: Job, node: Node, api: Api, old_boot: str) -> None:
    def rebooted() -> None:
        try:
            boot = api.boot_id() if api.listens() else None
        except Failure:
            boot = None
        if boot in (None, old_boot):
            raise NotYet("it has not gone down yet" if boot else "its Talos API does not answer")

    wait(node.name, "the reboot", rebooted, job.plan.rollout.timeout, interval=1)
