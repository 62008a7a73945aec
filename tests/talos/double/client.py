"""How the parts of a node reach etcd and Kubernetes."""

import json
import ssl

import urllib3

from tests.talos.double.config import Config, pem

MIRROR = "kubernetes.io/config.mirror"


class Failed(Exception):
    def __init__(self, text, status=None):
        super().__init__(text)
        self.status = status


class Client:
    def __init__(self, url, authority, certificate=None, token=None):
        context = ssl.create_default_context(cadata=pem(authority["crt"]))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate:
            context.load_cert_chain(*certificate)
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        timeout = urllib3.Timeout(connect=1, read=8)
        self._pool = urllib3.PoolManager(ssl_context=context, retries=False, timeout=timeout, maxsize=4)

    def __call__(self, method, path, body=None, tolerate=()):
        """None for a status in `tolerate`."""
        response = self.send(method, path, body, tolerate)
        return response and (json.loads(response.data) if response.data.startswith(b"{") else response.data)

    def send(self, method, path, body=None, tolerate=()):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url = path if path.startswith("https://") else self.url + path
        try:
            data = None if body is None else json.dumps(body)
            response = self._pool.request(method, url, body=data, headers=self._headers | {"Content-Type": kind})
        except urllib3.exceptions.HTTPError as error:
            self._pool.clear()
            raise Failed(f"{url}: {error}") from None
        if response.status in tolerate:
            return None
        if response.status >= 400:
            raise Failed(f"{url}: {response.status} {response.data[:300]}", response.status)
        return response

    def items(self, path):
        return self("GET", path)["items"]


def kubelet_client(config, url=None):
    """With the bootstrap token, which is all that a worker's config holds."""
    cluster = config.cluster
    return Client(url or cluster["controlPlane"]["endpoint"], cluster["ca"], token=cluster["token"])


def is_drained(disk):
    """None for a node that never registered, or whose cluster does not say."""
    if not disk.registered.exists():
        return None
    config = Config(disk.config.read_text())
    kube, name = kubelet_client(config), config.hostname
    try:
        cordoned = kube("GET", f"/api/v1/nodes/{name}")["spec"].get("unschedulable", False)
        pods = kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")
        return cordoned and all(MIRROR in pod["metadata"].get("annotations", {}) for pod in pods)
    except Failed:
        return None
