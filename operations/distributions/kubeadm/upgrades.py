"""What a member runs, and the scripts that bring it to another version or give it new certificates."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from cryptography import x509

from kubewright.model.errors import NodeError
from kubewright.model.plan import Node, Plan
from kubewright.model.templates import Source
from kubewright.model.versions import dotted, minor, order
from kubewright.operations.distributions.kubeadm import documents, kubelet, pods, software
from kubewright.operations.distributions.kubeadm.host import VERSION, Host
from kubewright.operations.distributions.kubeadm.layout import BIN, CONFIGS, KUBERNETES, PKI, RENEWING, UPGRADING
from kubewright.operations.distributions.kubeadm.membership import CERTIFICATES, USE_BINARIES, note_names
from kubewright.operations.distributions.linux_scripts import STATE, lines, write

_CONFIG = f"{CONFIGS}/upgrade.yaml"
_LEAVES = "apiserver*.crt front-proxy-client.crt etcd/server.crt etcd/peer.crt etcd/healthcheck-client.crt"
_MANIFESTS = "kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml"
_KUBECONFIGS = "admin.conf controller-manager.conf scheduler.conf"

QUESTIONS = {
    "versions": f"{BIN}/kubelet --version || true; cd {KUBERNETES}/manifests && grep -h ' image: ' {_MANIFESTS}",
    "unfinished": f"ls {UPGRADING} {RENEWING}",
    "serving": f"cat {PKI}/apiserver.crt",
    "leaves": f"cd {PKI} && cat {_LEAVES}",
    "clients": f"cd {KUBERNETES} && sed -n 's/^ *client-certificate-data: //p' {_KUBECONFIGS}",
}


@dataclass(frozen=True)
class Due:
    """Why a member must be disrupted, if it must."""

    upgrade: str | None
    renewal: str | None
    new_minor: bool


def due(node: Node, answers: Mapping[str, str], renew_before: date) -> Due:
    minors = {minor(version) for version in VERSION.findall(answers["versions"])}
    new_minor = minors != {minor(node.kubernetes_version or "")}
    return Due(_upgrade_due(node, answers), _renewal_due(node, answers, renew_before), new_minor)


def _upgrade_due(node: Node, answers: Mapping[str, str]) -> str | None:
    wanted = node.kubernetes_version or ""
    running = sorted(set(VERSION.findall(answers["versions"])), key=order)
    if not running:
        raise NodeError(
            node.name, "inspection", f"{BIN}/kubelet does not run; raise the node's generation to rebuild it"
        )
    oldest, newest = running[0], running[-1]
    if minor(newest) > minor(wanted):
        problem = f"it already runs Kubernetes {newest}, and cannot go back to {wanted}"
        raise NodeError(
            node.name, "upgrade", f"{problem}; set cluster.kubernetesVersion to {newest} to finish the upgrade"
        )
    following = (minor(oldest)[0], minor(oldest)[1] + 1)
    if minor(wanted) > following:
        problem = f"it runs Kubernetes {oldest}, and cannot skip a minor version on the way to {wanted}"
        way = f"go to {dotted(following)} first, or raise the node's generation to rebuild it"
        raise NodeError(node.name, "upgrade", f"{problem}; {way}")
    if others := [version for version in running if version != wanted]:
        return f"Kubernetes {others[0]} -> {wanted}"
    return "an upgrade was interrupted" if UPGRADING in answers["unfinished"] else None


def _renewal_due(node: Node, answers: Mapping[str, str], renew_before: date) -> str | None:
    if not node.is_control_plane:  # a kubelet renews its own
        return None
    if RENEWING in answers["unfinished"]:
        return "a renewal of certificates was interrupted"
    try:
        x509.load_pem_x509_certificate(answers["serving"].encode())
        clients = b"\n".join(base64.b64decode(line) for line in answers["clients"].split())
        leaves = x509.load_pem_x509_certificates(answers["leaves"].encode() + b"\n" + clients)
    except ValueError:
        return "the API server's certificate is unreadable"
    expiry = min(leaf.not_valid_after_utc for leaf in leaves).date()
    return f"certificates expire on {expiry}" if expiry < renew_before else None


def upgrade(plan: Plan, node: Node, given: Source, found: Host, first: bool, new_minor: bool) -> str:
    """The kubelet goes last: it must never be newer than its API server."""
    restart = "systemctl restart kubelet"
    if new_minor and node.is_control_plane:
        # The next minor's kubelet may hash the manifests otherwise. It would then kill the pods, seconds after it has
        # started and they have been seen to work.
        stop = pods.stop(node, " ".join(pods.ALL))
        restart = lines("systemctl stop kubelet", stop, "systemctl start kubelet", pods.await_api(plan, node))
    return lines(
        USE_BINARIES,
        f"touch {UPGRADING}\nsync {STATE}",
        software.import_images(node),
        software.link(node, found, ("kubeadm",)),
        write(_CONFIG, documents.upgrade(given)),
        f"rm -rf {KUBERNETES}/tmp/kubeadm-backup-*",  # each upgrade leaves a copy of etcd's data
        f"kubeadm upgrade {'apply' if first else 'node'} --config {_CONFIG}",
        software.link(node, found),
        kubelet.configure(plan, given, found),
        restart,
        f"rm {UPGRADING}",
    )


def upgrade_addons() -> str:
    return lines(
        USE_BINARIES,
        "said=$(kubeadm upgrade node phase addon all)",
        'printf "%s\\n" "$said"',
        'case $said in *"have not been upgraded"*) exit 1 ;; esac',  # it skips them, and calls that a success
    )


def renew(plan: Plan, node: Node, given: Source) -> str:
    return lines(
        USE_BINARIES,
        f"touch {RENEWING}\nsync {STATE}",
        write(CERTIFICATES, documents.certificates(given), "600"),
        f"rm -f {PKI}/apiserver.crt {PKI}/apiserver.key",  # a renewal would keep the old names
        f"kubeadm init phase certs apiserver --config {CERTIFICATES}",
        note_names(plan),
        f"kubeadm certs renew all --config {CERTIFICATES} --kubeconfig /dev/null",
        pods.stop(node, " ".join(pods.ALL)),
        f"rm {RENEWING}",
        pods.await_api(plan, node),
    )
