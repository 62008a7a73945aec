"""A real etcd member, started and joined the way Talos does it."""

import base64
import json
import subprocess
import threading
import time
from urllib.parse import urlsplit

from kubewright.tools import node_image
from tests.lab.control_plane import start_etcd
from tests.talos.double import pki
from tests.talos.double.client import Client, Failed, kubelet_client
from tests.talos.double.disk import write


def gateway(shared, address):
    """Where a member serves JSON. Talos itself speaks gRPC, and so need not know."""
    note = shared / f"gateway-{address}"
    return f"https://{address}:{note.read_text() if note.exists() else 2379}"


class Etcd:
    def __init__(self, machine):
        self.machine, self.data = machine, machine.disk.etcd
        settings = machine.config.cluster["etcd"]
        self.name = machine.config.hostname
        self.address = settings["advertisedSubnets"][0].partition("/")[0]
        self.peer_url = f"https://{self.address}:2380"
        self.files = pki.issue(machine.disk.folder / "run", "etcd", settings["ca"], ["127.0.0.1", *machine.addresses])
        self.http_port = 2383 if machine.version >= (1, 14) else 2379
        write(machine.disk.folder / "gateway", str(self.http_port))
        (machine.disk.folder / "gateway").rename(machine.shared / f"gateway-{self.address}")
        self.client = Client(f"https://127.0.0.1:{self.http_port}", settings["ca"], self.files[1:])
        self.daemon = self.learner = self.checked = None
        self.healthy = False
        self._lock = threading.Lock()
        machine.repeat("etcd", self._reconcile, 0.5)
        machine.repeat("etcd", self._check, 20)

    def bootstrap(self, recover, skip_hash):
        with self._lock:
            cluster = f"{self.name}={self.peer_url}"
            if recover:
                command = [node_image.binary("etcdutl"), "snapshot", "restore", self.data.parents[1] / "etcd.snapshot"]
                command += [f"--data-dir={self.data}", f"--name={self.name}", f"--initial-cluster={cluster}"]
                command += [f"--initial-advertise-peer-urls={self.peer_url}", f"--skip-hash-check={bool(skip_hash)}"]
                subprocess.run(command, check=True, capture_output=True)
            self._start(cluster, "new")

    @property
    def running(self):
        return bool(self.daemon and self.daemon.running)

    def _at(self, address):
        return gateway(self.machine.shared, address) if address else ""

    def members(self, address=None):
        return self.client("POST", f"{self._at(address)}/v3/cluster/member/list", {"linearizable": True})["members"]

    def status(self):
        return self.client("POST", "/v3/maintenance/status", {})

    def remove(self, identifier):
        """False if there is no such member."""
        return bool(self.client("POST", "/v3/cluster/member/remove", {"ID": str(identifier)}, tolerate=[404]))

    def forfeit_leadership(self):
        """To the first other member, whatever its state."""
        others = [member for member in self.members() if self.peer_url not in member["peerURLs"]]
        if not others:
            raise Failed("cannot forfeit leadership, only one member")
        if not self.is_leader():
            return ""
        self.client("POST", "/v3/maintenance/transfer-leadership", {"targetID": others[0]["ID"]})
        return others[0]["name"]

    def snapshot(self):
        lines = self.client.send("POST", "/v3/maintenance/snapshot", {}).data.splitlines()
        return [base64.b64decode(json.loads(line)["result"].get("blob", "")) for line in lines]

    def is_member(self):
        """As the others see it. None if none of them says."""
        for address in self._peers():
            try:
                return any(self.peer_url in member["peerURLs"] for member in self.members(address))
            except Failed:
                continue
        return None

    def is_leader(self):
        status = self.status()
        return status.get("leader") == status["header"]["member_id"]

    def validate_for_upgrade(self):
        if len(members := self.members()) == 2:
            raise Failed("etcd member count(2) is insufficient to maintain quorum if upgrade commences")
        for member in members:
            if not member.get("name"):
                raise Failed(f"etcd member {int(member['ID']):016x} is not started")
            self.client("GET", f"{self._at(urlsplit(member['peerURLs'][0]).hostname)}/health")

    def _peers(self):
        """The other control planes, which a node learns of from Kubernetes at the cluster's endpoint."""
        try:
            nodes = kubelet_client(self.machine.config).items(
                "/api/v1/nodes?labelSelector=node-role.kubernetes.io/control-plane"
            )
        except Failed:
            return []
        found = [each["address"] for node in nodes for each in node["status"].get("addresses", [])]
        return [address for address in found if address.count(".") == 3 and address != self.address]

    def _reconcile(self):
        with self._lock:
            if not self.running:
                self.healthy = False
                if any(self.data.iterdir()):
                    time.sleep(3 if self.daemon else 0)  # a removed member exits at once, every time
                    self._start(f"{self.name}={self.peer_url}", "existing")
                else:
                    self._join()
        if self.learner:
            via, identifier = self.learner
            self.client("POST", f"{self._at(via)}/v3/cluster/member/promote", {"ID": identifier})
            self.learner = None
            self.machine.record("etcd joined")
        if not self.healthy:
            self.healthy = self.client("GET", "/health")["health"] == "true"
            self.checked = self.healthy

    def _check(self):
        """The service's health check: a quorum read, so seldom that its verdict is often out of date."""
        try:
            self.checked = bool(self.members()) if self.running else None
        except Failed:
            self.checked = False

    def _join(self):
        failure = Failed("etcd is waiting to join the cluster")
        for via in self._peers():
            url = f"{self._at(via)}/v3/cluster/member"
            try:
                for member in self.members(via):
                    if member.get("name") == self.name:
                        self.client("POST", f"{url}/remove", {"ID": member["ID"]})
                added = self.client("POST", f"{url}/add", {"peerURLs": [self.peer_url], "isLearner": True})
            except Failed as error:
                failure = error
                continue
            self.learner = via, added["member"]["ID"]
            self.machine.record("etcd learner")
            cluster = ",".join(f"{each.get('name', self.name)}={each['peerURLs'][0]}" for each in added["members"])
            self._start(cluster, "existing")
            return
        raise failure

    def _start(self, cluster, state):
        ca, certificate, key = self.files
        own = f"https://{self.address}:2379"
        settings = {
            "data-dir": self.data,
            "listen-client-urls": f"https://127.0.0.1:2379,{own}",
            "advertise-client-urls": own,
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "initial-cluster": cluster,
            "initial-cluster-state": state,
            "log-level": "warn",
        }
        if self.http_port != 2379:
            settings["listen-client-http-urls"] = settings["listen-client-urls"].replace("2379", str(self.http_port))
        for side in ("", "peer-"):
            tls = {"trusted-ca-file": ca, "cert-file": certificate, "key-file": key, "client-cert-auth": "true"}
            settings |= {side + name: value for name, value in tls.items()}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self.daemon = start_etcd(self.machine.disk.folder, name=self.name, flags=flags, wait=False)
