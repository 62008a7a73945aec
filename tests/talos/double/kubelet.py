"""A kubelet that registers, keeps its lease, and says that its pods run or have stopped."""

import re
import time
from datetime import UTC, datetime

from tests.talos.double.client import MIRROR, Failed, kubelet_client
from tests.talos.double.config import tag
from tests.talos.double.specs import complaint

STOP_DELAY = 1  # the old one is healthy for a while after its spec has changed
CHECK_DELAY = 2  # and the new one's health is unknown at first
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ROLE = "node-role.kubernetes.io/control-plane"
CNIS = {"cilium", "kube-flannel"}
NO_CNI = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"


class Kubelet:
    def __init__(self, machine):
        self.machine, self.name = machine, machine.config.hostname
        self._endpoint = kubelet_client(machine.config)
        self.spec = self.settings = self.started = self.registered = None  # `started` is None while no kubelet runs
        self.ready = False
        machine.repeat("kubelet", self._supervise, 0.3)
        machine.repeat("kubelet", self._sync, 1)

    @property
    def kube(self):
        """As through KubePrism: a control plane's kubelet does not need its own API server."""
        plane = self.machine.control_plane
        return plane.kube if plane and plane.serving else self._endpoint

    @property
    def healthy(self):
        return time.time() - (self.started or time.time()) > CHECK_DELAY

    def restart(self):
        self.spec = None

    def _supervise(self):
        machine, wanted = self.machine, self.machine.specs.kubelet
        if not machine.mounted or not wanted or (self.spec and self.spec.version == wanted.version):
            return
        if self.started:
            time.sleep(STOP_DELAY)
            self.started = None
            machine.record("kubelet stopped")
            if machine.control_plane:
                machine.control_plane.lose_statuses()
        self.spec = wanted
        if problem := complaint("kubelet", *wanted.spec["args"]):
            raise Failed(problem)
        self.started = time.time()
        machine.record("kubelet started")
        if not machine.control_plane and machine.stage == "booting":
            machine.stage = "running"

    def _sync(self):
        started, spec, path = self.started, self.spec, f"/api/v1/nodes/{self.name}"
        if not self.machine.mounted or not started or not spec:
            return
        # Like a real one, it registers only as it starts, and so stays away once its Node has been deleted.
        if self.registered != started:
            self.kube("POST", "/api/v1/nodes", self._registration(self.machine.config), tolerate=[409])
            self.registered, self.settings = started, spec.source
            self.machine.disk.registered.touch()
        if not (node := self.kube("GET", path, tolerate=[404])):
            raise Failed(f'node "{self.name}" not found')
        lease = {"spec": {"holderIdentity": self.name, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}}
        if not self.kube("PATCH", f"{LEASES}/{self.name}", lease, tolerate=[404]):
            self.kube("POST", LEASES, lease | {"metadata": {"name": self.name}})
        if not self.ready:
            self.ready = any(each["metadata"]["name"] in CNIS for each in self.kube.items("/apis/apps/v1/daemonsets"))
        self._report(node, path)
        pods = self.kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")
        for pod in pods:
            self._tend(pod)
        if self.machine.control_plane:
            self._mirror({pod["metadata"]["name"]: pod for pod in pods})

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

    def _mirror(self, found):
        """Each static pod has a copy in the API, which is replaced when the pod is."""
        pods = "/api/v1/namespaces/kube-system/pods"
        for program, pod in dict(self.machine.control_plane.pods).items():
            name, status = f"{program}-{self.name}", pod.status
            notes = pod.spec["metadata"]["annotations"] | {MIRROR: pod.id}
            mirror = found.get(name)
            if not mirror or mirror["metadata"]["annotations"] != notes:
                self.kube("DELETE", f"{pods}/{name}", {"gracePeriodSeconds": 0}, tolerate=[404])
                spec = pod.spec["spec"] | {"nodeName": self.name}
                mirror = self.kube("POST", pods, {"metadata": {"name": name, "annotations": notes}, "spec": spec})
            if [each["ready"] for each in mirror["status"].get("containerStatuses", [])] != [pod.ready]:
                self.kube("PATCH", f"{pods}/{name}/status", {"status": status})

    def _tend(self, pod):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            self.kube("DELETE", path, {"gracePeriodSeconds": 0}, tolerate=[404])
        elif pod["status"]["phase"] == "Pending" and MIRROR not in pod["metadata"].get("annotations", {}):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.kube("PATCH", f"{path}/status", {"status": status}, tolerate=[404])
