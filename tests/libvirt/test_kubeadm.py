"""A kubeadm cluster of two virtual machines. Without KVM it needs both cores of a small host."""

import pytest

from kubewright.tools.node_image.kubernetes import BUSYBOX_IMAGE
from tests.lab import Project, wait_for
from tests.libvirt import vm_image
from tests.libvirt.stacks import assert_destroy_leaves_only_the_image, config

pytestmark = [pytest.mark.slow, pytest.mark.all_cores, pytest.mark.usefixtures("live")]

KUBERNETES = "1.34.3"
NODE = "lab-work-1"
# Emulated, a control plane spends its time on probes, loses its leases, restarts, and so falls further behind.
PATIENCE = {
    "path": "/etc/systemd/system/kubelet.service.d/90-emulated.conf",
    "content": "[Service]\nExecStartPre=-/bin/sh -c \"sed -i -e 's/leader-elect=true/leader-elect=false/' "
    "-e 's/periodSeconds: .*/periodSeconds: 60/' /etc/kubernetes/manifests/*.yaml\"\n",
}
# Nor has it time for caches, for collecting garbage often, or for controllers that watch every kind of object.
THRIFTY = {"extraEnvs": [{"name": "GOGC", "value": "400"}]}
CONTROLLERS = "daemonset,deployment,replicaset,serviceaccount,serviceaccount-token,root-ca-cert-publisher,nodeipam"
CONTROLLERS += ",nodelifecycle,csrapproving,csrsigning"
LEAN = {
    "kind": "ClusterConfiguration",
    "apiServer": THRIFTY | {"extraArgs": {"watch-cache": "false", "enable-priority-and-fairness": "false"}},
    "controllerManager": THRIFTY | {"extraArgs": {"controllers": CONTROLLERS}},
    "scheduler": THRIFTY,
    "etcd": {"local": THRIFTY | {"extraArgs": {"heartbeat-interval": "500", "election-timeout": "2500"}}},
}


def test_a_control_plane_and_a_worker_become_ready_and_run_a_pod(host, tmp_path):
    image = vm_image.disk(KUBERNETES)
    sections = config(host.uri, image, memory="2Gi", disk="6Gi")
    sections["cluster"] |= {"distribution": "kubeadm", "kubernetesVersion": KUBERNETES}
    sections["cluster"]["image"]["preinstalled"] = True
    sections["cluster"]["cloudInit"] = {"write_files": [PATIENCE]}
    sections["cluster"]["kubeadm"] = {"patches": [LEAN]}
    sections["network"]["cni"] = "bridge"
    control = {"role": "control-plane", "cpu": 2, "firstAddress": "192.0.2.11"}
    sections["pools"]["control"] = sections["pools"]["work"] | control
    sections["rollout"] = {"timeout": 1800}
    project = Project(tmp_path / "project", sections)
    project.pulumi("up", "--yes", "--skip-preview", timeout=3600)

    project.kubectl("wait", "--for=condition=Ready", "node/lab-control-1", f"node/{NODE}", "--timeout=300s")
    project.kubectl("run", "hello", f"--image={BUSYBOX_IMAGE}", "--restart=Never", "--", "echo", "hello")
    phase = ("get", "pod", "hello", "--output=jsonpath={.status.phase} {.spec.nodeName}")
    wait_for(lambda: project.kubectl(*phase, check=False) == f"Succeeded {NODE}", "the pod to finish", timeout=600)
    assert project.kubectl("logs", "hello").strip() == "hello"
    project.assert_no_changes()
    project.assert_no_changes(refresh=True)
    assert_destroy_leaves_only_the_image(project, host)
