"""A control plane's static pods. The API server is real; the other two exist only as a status."""

import json
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from tests.lab.certificates import Certificates
from tests.lab.control_plane import start_api_server
from tests.talos.double import controllers, manifests, pki
from tests.talos.double.client import Client, Failed
from tests.talos.double.config import pem, tag
from tests.talos.double.etcd import Etcd
from tests.talos.double.vip import Vip

PODS = {"kube-apiserver": "apiServer", "kube-controller-manager": "controllerManager", "kube-scheduler": "scheduler"}
RESTART_DELAY = 2  # the old pod serves on for a while after the config has changed


@dataclass
class Pod:
    settings: dict
    ready: bool = False
    id: str = field(default_factory=lambda: f"containerd://{uuid.uuid4().hex}")


class ControlPlane:
    def __init__(self, machine):
        self.machine, self.run = machine, machine.disk.folder / "run"
        self.pods, self.server, self.created = {}, None, None
        self.serving = self.stopping = False
        authority = machine.config.cluster["ca"]
        self.admin = pki.issue(self.run, "admin", authority, group="system:masters")
        self.kube = Client("https://127.0.0.1:6443", authority, self.admin[1:])
        self.etcd = Etcd(machine)
        self.vip = Vip(machine, self)
        machine.repeat("kube-apiserver", self._reconcile, 0.3)
        machine.repeat("kube-controller-manager", self._control, 1)

    def shut_down(self):
        self.stopping = True
        self._stop_server()
        if self.etcd.daemon:
            self.etcd.daemon.stop(grace=2)

    def _stop_server(self):
        if self.serving:
            self.serving = False
            self.machine.record("down")
        with suppress(Failed):
            self.vip.resign()
        if self.server:
            self.server.kill()

    def _reconcile(self):
        if self.stopping or not self.etcd.healthy:
            return
        if self.machine.stage == "booting":
            self.machine.stage = "running"
        config = self.machine.config
        changed = [
            name
            for name, key in PODS.items()
            if name not in self.pods or self.pods[name].settings != config.cluster[key]
        ]
        if changed and self.pods:
            time.sleep(RESTART_DELAY)
        self.pods |= {name: Pod(config.cluster[PODS[name]]) for name in changed}
        if "kube-apiserver" in changed or not self.server.running:
            self._stop_server()
            self._start_server(config)
        if not self.serving:
            self.kube("GET", "/readyz")
            self.serving = not self.stopping
            self.machine.record("serving", version=tag(config.cluster["apiServer"]["image"]))
        for pod in self.pods.values():
            pod.ready = True
        if (wanted := manifests.render(config, self.machine.system["version"])) != self.created:
            manifests.create(self.kube, wanted)
            self.created = wanted

    def _start_server(self, config):
        cluster = config.cluster
        names = ["127.0.0.1", *self.machine.addresses, *cluster["apiServer"].get("certSANs", [])]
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
