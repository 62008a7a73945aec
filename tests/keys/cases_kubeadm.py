"""kubeadm's patches and files, the API's names, and the site."""

from kubewright.operations.distributions.kubeadm import machine_config as kubeadm
from kubewright.operations.distributions.talos import machine_config as talos
from tests.keys.walk import Case
from tests.talos.jobs import identity

PROXY = {"cluster.proxy.url": "http://192.0.2.3:3128"}
LOGIN = {"cluster.registryCredentials.a": {"username": "me", "password": "first"}}


def _control_plane(job):
    """The walk's own node is a worker, which has no such certificate."""
    node = job.plan.control_planes[0]
    return (talos if node.talos else kubeadm).source(job.plan, node)


CASES = {
    "kubeadm.patches": Case([{"kind": "KubeletConfiguration", "maxPods": 200}]),
    "kubeadm.files": Case({"/etc/kubernetes/audit.yaml": "rules: []"}),
    "cluster.apiNames": Case(["api.example.org"], steers=_control_plane),
    "cluster.endpoint": Case("https://api.example.org:6443", steers=_control_plane),
    "cluster.ntp": Case(["192.0.2.1"]),
    "cluster.proxy.url": Case("http://192.0.2.3:3128"),
    "cluster.proxy.exclude": Case([".example.org"], PROXY),
    "cluster.trustedCAs": Case(lambda _config: [identity().etcd.certificate]),
    "cluster.registryCredentials.NAME.username": Case("you", LOGIN),
    "cluster.registryCredentials.NAME.password": Case("second", LOGIN),
}
