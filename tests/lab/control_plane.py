"""A real etcd and a real kube-apiserver, with no node, scheduler or controller."""

import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from kubewright.tools import node_image
from tests.lab.certificates import Certificates
from tests.lab.namespaces import require_lab
from tests.lab.processes import Daemon, kubectl

NEWEST = node_image.VERSIONS[-1]


@dataclass(frozen=True)
class ApiServer:
    url: str
    kubeconfig: Path
    certificates: Certificates
    etcd: Daemon
    server: Daemon

    def kubectl(self, *args, stdin=None, check=True):
        __tracebackhide__ = True
        return kubectl(self.kubeconfig, *args, stdin=stdin, check=check)


@contextmanager
def api_server(folder=None, version=NEWEST, flags=()):
    """Both on free loopback ports. The caller takes `live` if it keeps them busy."""
    with ExitStack() as stack:
        folder = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        certificates = Certificates.create(folder / "pki")
        client, peer, port = free_ports(3)
        etcd = stack.enter_context(start_etcd(folder, port=client, peer_port=peer))
        server = start_api_server(folder, certificates, [etcd.url], port=port, version=version, flags=flags)
        stack.callback(server.kill)
        kubeconfig = folder / "kubeconfig"
        kubeconfig.write_text(certificates.kubeconfig(server.url))
        yield ApiServer(server.url, kubeconfig, certificates, etcd, server)


def start_etcd(folder, *, name="etcd", address="127.0.0.1", port=2379, peer_port=2380, netns=None, flags=(), wait=True):
    """A cluster of one, without TLS, unless `flags` say otherwise. The Daemon has `url` and `peer_url`."""
    require_lab()
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    url, peer_url = _url("http", address, port), _url("http", address, peer_port)
    command = [node_image.binary("etcd"), f"--name={name}", f"--data-dir={folder / f'{name}.data'}"]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer_url}"]
    command += [f"--initial-advertise-peer-urls={peer_url}", f"--initial-cluster={name}={peer_url}"]
    daemon = Daemon([*command, "--unsafe-no-fsync", *flags], folder / f"{name}.log", netns=netns)
    daemon.url, daemon.peer_url = url, peer_url
    return when_ready(daemon, netns, [f"{url}/health"]) if wait else daemon


def start_api_server(
    folder, certificates, etcd_urls, *, address="127.0.0.1", port=6443, version=NEWEST, netns=None, flags=(), wait=True
):
    """The Daemon has `url`. A flag in `flags` overrides ours, such as --bind-address=0.0.0.0 to serve a VIP too."""
    require_lab()
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "etcd-servers": ",".join(etcd_urls),
        "bind-address": address,
        "secure-port": port,
        # With no default route it cannot find an address by itself, and it refuses to publish a loopback one.
        "advertise-address": address,
        "endpoint-reconciler-type": "none",
        "client-ca-file": certificates.ca,
        "tls-cert-file": certificates.server,
        "tls-private-key-file": certificates.server_key,
        "service-account-key-file": certificates.service_account_key,
        "service-account-signing-key-file": certificates.service_account_key,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-cluster-ip-range": "fd00:96::/108" if ":" in str(address) else "10.96.0.0/16",
        "authorization-mode": "Node,RBAC",
        "allow-privileged": "true",
        # No controller makes the service accounts that this plugin would ask of every pod.
        "disable-admission-plugins": "ServiceAccount",
    }
    overridden = {flag.removeprefix("--").partition("=")[0] for flag in flags}
    ours = [f"--{name}={value}" for name, value in settings.items() if name not in overridden]
    command = [node_image.binary("kube-apiserver", version), *ours, *flags]
    daemon = Daemon(command, folder / "kube-apiserver.log", netns=netns)
    daemon.url = _url("https", address, port)
    identity = ["--cacert", certificates.ca, "--cert", certificates.admin, "--key", certificates.admin_key]
    return when_ready(daemon, netns, [*identity, f"{daemon.url}/readyz"]) if wait else daemon


def when_ready(daemon, netns, request):
    enter = ["nsenter", f"--net={Path('/run/netns', netns)}"] if netns else []
    probe = [*enter, "curl", "--fail", "--silent", "--max-time", "5", *request]
    try:
        daemon.wait_until(lambda: not subprocess.run(probe, capture_output=True).returncode, "it to be ready", 180)
    except BaseException:
        daemon.kill()
        raise
    return daemon


def _url(scheme, address, port):
    return f"{scheme}://[{address}]:{port}" if ":" in str(address) else f"{scheme}://{address}:{port}"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
