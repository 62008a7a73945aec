"""A control plane's static pods. The API server is real; the other two only have their flags checked."""

import json
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.lab.certificates import Certificates
from tests.lab.control_plane import start_api_server
from tests.talos.double import controllers, manifests, pki
from tests.talos.double.client import Client, Failed
from tests.talos.double.config import pem, tag
from tests.talos.double.etcd import Etcd
from tests.talos.double.specs import complaint
from tests.talos.double.vip import Vip

RESTART_DELAY = 2  # the old pod serves on for a while after its spec has changed
STATUS_PERIOD = 3  # Talos's is 15


@dataclass
class Pod:
    spec: dict
    problem: str = ""
    ready: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def status(self):
        [container] = self.spec["spec"]["containers"]
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if self.problem else {"running": {}}
        status = {"containerID": f"containerd://{self.id}", "ready": self.ready, "state": state}
        return {"phase": "Running", "containerStatuses": [status | {key: container[key] for key in ("name", "image")}]}


class ControlPlane:
    def __init__(self, machine):
        self.machine, self.run = machine, machine.disk.folder / "run"
        self.pods, self.statuses, self.server, self.created = {}, {}, None, None
        self.serving = self.stopping = False
        authority = machine.config.cluster["ca"]
        self.admin = pki.issue(self.run, "admin", authority, group="system:masters")
        self.kube = Client("https://127.0.0.1:6443", authority, self.admin[1:])
        self.etcd = Etcd(machine)
        self.vip = Vip(machine, self)
        machine.repeat("kube-apiserver", self._reconcile, 0.3)
        machine.repeat("kube-controller-manager", self._control, 1)
        machine.repeat("controller-runtime", self._refresh_statuses, STATUS_PERIOD)

    def shut_down(self):
        self.stopping = True
        with suppress(Failed):
            self.vip.resign()
        self._stop_server()
        if self.etcd.daemon:
            self.etcd.daemon.stop(grace=2)

    def lose_statuses(self):
        """When the kubelet stops. Its pods run on, but the holder of the VIP takes its API server for gone."""
        self.statuses = {}
        if self.vip.held:
            with suppress(Failed):
                self.vip.resign()

    @property
    def _has_kubelet(self):
        return self.machine.kubelet and self.machine.kubelet.started

    def _refresh_statuses(self):
        self.statuses = {name: pod.status for name, pod in dict(self.pods).items()} if self._has_kubelet else {}

    def _stop_server(self):
        if self.serving:
            self.serving = False
            self.machine.record("down")
        if self.server:
            self.server.kill()

    def _reconcile(self):
        config, specs = self.machine.config, self.machine.specs.pods
        if self.stopping or not self.etcd.healthy or not self._has_kubelet or not specs:
            return
        if self.machine.stage == "booting":
            self.machine.stage = "running"
        changed = [name for name, each in specs.items() if name not in self.pods or self.pods[name].spec != each.spec]
        if changed and self.pods:
            time.sleep(RESTART_DELAY)
        self.pods = {name: Pod(specs[name].spec) if name in changed else self.pods[name] for name in specs}
        for name in changed:
            pod = self.pods[name]
            pod.problem = complaint(name, *pod.spec["spec"]["containers"][0]["command"][1:])
            pod.ready = not pod.problem  # the API server too, since it has no probe
        if "kube-apiserver" in changed or not (self.server and self.server.running):
            self._stop_server()
            if problem := self.pods["kube-apiserver"].problem:
                raise Failed(problem)
            self._start_server(config)
        if not self.serving:
            self.kube("GET", "/readyz")
            self.serving = not self.stopping
            self.machine.record("serving", version=tag(config.cluster["apiServer"]["image"]))
        if (wanted := manifests.render(config, self.machine.system["version"])) != self.created:
            manifests.create(self.kube, wanted)
            self.created = wanted

    def _start_server(self, config):
        cluster = config.cluster
        endpoint = cluster["controlPlane"]["endpoint"]
        given = [] if self.machine.disk.fault("names").exists() else cluster["apiServer"].get("certSANs", [])
        names = list(dict.fromkeys(["127.0.0.1", *self.machine.addresses, urlsplit(endpoint).hostname, *given]))
        ca, certificate, key = pki.issue(self.run, "kube-apiserver", cluster["ca"], names)
        (account_key := self.run / "service-account.key").write_text(pem(cluster["serviceAccount"]["key"]))
        box = {"secretbox": {"keys": [{"name": "key2", "secret": cluster["secretboxEncryptionSecret"]}]}}
        encryption = {"resources": [{"resources": ["secrets"], "providers": [box]}], "kind": "EncryptionConfiguration"}
        plugins = [
            {"name": each["name"], "configuration": each["configuration"]}
            for each in cluster["apiServer"]["admissionControl"]
        ]
        admission = {"plugins": plugins, "kind": "AdmissionConfiguration"}
        settings = {
            "bind-address": "::",
            "advertise-address": config.machine["kubelet"]["nodeIP"]["validSubnets"][0].partition("/")[0],
            "service-cluster-ip-range": ",".join(cluster["network"]["serviceSubnets"]),
            "service-account-issuer": endpoint,
            "api-audiences": endpoint,
            "enable-bootstrap-token-auth": "true",
            "enable-priority-and-fairness": "false",
            **dict(zip(("etcd-cafile", "etcd-certfile", "etcd-keyfile"), self.etcd.files, strict=True)),
            **cluster["apiServer"].get("extraArgs", {}),
        }
        for flag, document in (
            ("encryption-provider-config", encryption),
            ("admission-control-config-file", admission),
        ):
            settings[flag] = self.run / f"{flag}.json"
            settings[flag].write_text(json.dumps(document | {"apiVersion": "apiserver.config.k8s.io/v1"}))
        self.server = start_api_server(
            self.machine.disk.folder,
            Certificates(ca, certificate, key, *self.admin[1:], account_key),
            ["https://127.0.0.1:2379"],
            version=tag(cluster["apiServer"]["image"]),
            flags=[f"--{name}={value}" for name, value in settings.items()],
            wait=False,
        )

    def _control(self):
        if self.serving and self.etcd.is_leader():
            controllers.run(self.kube)
