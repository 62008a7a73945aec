"""The site's scripts in the node image's file system, with its own apt, curl and trust store."""

import http.server
import ssl
import subprocess
import threading
from contextlib import contextmanager

import pytest

from kubewright.operations.clients.ssh import as_input
from kubewright.operations.distributions import linux_settings
from kubewright.tools import node_image
from tests.kubeadm import jobs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    unneeded = [f"--exclude={name}" for name in ("opt", "usr/bin/containerd*", "usr/bin/ctr", "usr/lib/python*")]
    subprocess.run(["tar", "-xpf", node_image.rootfs(), "-C", folder, *unneeded], check=True, capture_output=True)
    subprocess.run(["mknod", "-m", "666", folder / "dev/null", "c", "1", "3"], check=True)
    (folder / "etc/hosts").write_text("127.0.0.1 localhost mirror.inside.example\n")
    return folder


def inside(root, script):
    command = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "chroot", root, "sh", "-s"]
    return subprocess.run(command, input=as_input(script), capture_output=True, text=True)


def update(root, **site):
    """Returns the reasons for what was done."""
    settings = linux_settings.site(jobs.plan(site, vms=True))
    due = linux_settings.outstanding(settings, inside(root, linux_settings.APPLIED).stdout)
    done = inside(root, linux_settings.apply(due, patient=True))
    assert done.returncode == 0, done.stderr
    return linux_settings.reasons(due)


@contextmanager
def serving(context=None):
    """Notes each request. That of a proxy's client names the host."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, asked
        server.shutdown()


def test_apt_and_a_login_use_the_proxy_except_for_what_is_excluded_until_it_is_removed(root):
    (dnf := root / "etc/dnf/dnf.conf").parent.mkdir()
    dnf.write_text("[main]\n")
    assert update(root) == ()
    with serving() as (port, asked):
        sources = ("packages.example.org/out", f"mirror.inside.example:{port}/name", f"127.0.9.9:{port}/range")
        (root / "etc/apt/sources.list").write_text("".join(f"deb http://{each} ./\n" for each in sources))
        proxy = {"url": f"http://a:b@127.0.0.1:{port}", "exclude": [".inside.example", "127.0.8.0/23"]}
        assert update(root, proxy=proxy) == ("proxy",)
        inside(root, "apt-get -o Acquire::Retries=0 update")
        inside(root, ". /etc/profile; curl -s http://packages.example.org/login")
    assert {pair for pair in asked if pair[0].endswith(("InRelease", "login"))} == {
        ("http://packages.example.org/out/./InRelease", "Basic YTpi"),
        ("http://packages.example.org/login", "Basic YTpi"),
        ("/name/./InRelease", None),
    }
    assert f"proxy={proxy['url']}" in dnf.read_text().splitlines()
    assert inside(root, "find $(grep -rlF a:b@ /etc /var/lib/kubewright) -perm /077").stdout == ""

    assert (update(root), update(root)) == (("proxy",), ())
    assert (inside(root, "grep -rlF a:b@ /etc").stdout, dnf.read_text()) == ("", "[main]\n")


def test_a_ca_is_trusted_until_it_is_removed(root, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=site", "-addext", "subjectAltName=DNS:localhost"]
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serving(context) as (port, _):
        update(root, trustedCAs=[jobs.identity().etcd.certificate + certificate.read_text()])
        assert inside(root, f"curl -s https://localhost:{port}").returncode == 0
        update(root)
        assert inside(root, f"curl -s https://localhost:{port}").returncode == 60  # curl's "not trusted"


def test_time_servers_fail_on_an_image_without_a_time_service_and_can_be_taken_back(root):
    with pytest.raises(AssertionError, match="neither chrony nor systemd-timesyncd"):
        update(root, ntp=["192.0.2.1"])
    assert update(root) == ("time servers",)
