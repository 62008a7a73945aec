"""A kubelet that registers, keeps its lease, and says that its pods run or have stopped."""

import re
import time
from datetime import UTC, datetime

from tests.talos.double.client import Failed, kubelet_client
from tests.talos.double.config import tag

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ROLE = "node-role.kubernetes.io/control-plane"
CNIS = {"cilium", "kube-flannel"}
NO_CNI = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"


class Kubelet:
    def __init__(self, machine):
        self.machine, self.name = machine, machine.config.hostname
        self.kube = kubelet_client(machine.config, "https://127.0.0.1:6443" if machine.control_plane else None)
        self.settings, self.ready = None, False
        machine.repeat("kubelet", self._sync, 1)

    def restart(self):
        self.settings = None

    def _sync(self):
        if not self.machine.mounted:
            return
        config, path = self.machine.config, f"/api/v1/nodes/{self.name}"
        # Like a real one, it registers only as it starts, and so stays away once its Node has been deleted.
        if self.settings != config.machine["kubelet"]:
            time.sleep(1 if self.settings else 0)
            self.kube("POST", "/api/v1/nodes", self._registration(config), tolerate=[409])
            self.settings = config.machine["kubelet"]
            self.machine.disk.registered.touch()
        if not (node := self.kube("GET", path, tolerate=[404])):
            raise Failed(f'node "{self.name}" not found')
        lease = {"spec": {"holderIdentity": self.name, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}}
        if not self.kube("PATCH", f"{LEASES}/{self.name}", lease, tolerate=[404]):
            self.kube("POST", LEASES, lease | {"metadata": {"name": self.name}})
        if not self.ready:
            self.ready = any(each["metadata"]["name"] in CNIS for each in self.kube.items("/apis/apps/v1/daemonsets"))
        self._report(node, path)
        for pod in self.kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}"):
            self._tend(pod)

    def _registration(self, config):
        labels, extra = dict(config.machine.get("nodeLabels", {})), config.machine["kubelet"].get("extraConfig", {})
        taints = list(extra.get("registerWithTaints", []))
        if config.is_control_plane:
            labels[ROLE] = ""
            if not config.cluster.get("allowSchedulingOnControlPlanes") and all(each["key"] != ROLE for each in taints):
                taints.append({"key": ROLE, "effect": "NoSchedule"})
        elif any(re.match(r"node-role\.kubernetes\.io/|node-restriction\.", key) for key in labels):
            raise Failed("is not allowed to modify labels")
        metadata = {"name": self.name, "labels": labels | {"kubernetes.io/hostname": self.name}}
        return {"metadata": metadata, "spec": {"taints": taints, "providerID": extra.get("providerID", "")}}

    def _report(self, node, path):
        condition = {
            "type": "Ready",
            "status": str(self.ready),
            "message": "kubelet is ready" if self.ready else NO_CNI,
        }
        info = {"kubeletVersion": f"v{tag(self.settings['image'])}", "bootID": self.machine.boot_id}
        info["osImage"] = f"Talos (v{self.machine.system['version']})"
        status = node["status"]
        conditions = [each["status"] for each in status.get("conditions", [])]
        if conditions != [condition["status"]] or not info.items() <= status["nodeInfo"].items():
            own = [subnet.partition("/")[0] for subnet in self.settings["nodeIP"]["validSubnets"]]
            addresses = [{"type": "InternalIP", "address": each} for each in own if each in self.machine.addresses]
            hardware = self.machine.hardware
            capacity = {"cpu": str(hardware["cpu"]), "memory": f"{hardware['memory_mib']}Mi"}
            status = {"conditions": [condition], "nodeInfo": info, "addresses": addresses, "capacity": capacity}
            self.kube("PATCH", f"{path}/status", {"status": status})

    def _tend(self, pod):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            self.kube("DELETE", path, {"gracePeriodSeconds": 0}, tolerate=[404])
        elif pod["status"]["phase"] == "Pending":
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.kube("PATCH", f"{path}/status", {"status": status}, tolerate=[404])
