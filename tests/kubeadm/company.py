"""What a company's network has: Debian's tinyproxy and registry, each with a password, and an OIDC issuer."""

import base64
import hashlib
import http.server
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import bcrypt
import urllib3
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from kubewright.tools import node_image
from kubewright.tools.node_image import archives, packages
from kubewright.tools.setup import cache
from tests.lab import Daemon

PROXY_PORT, REGISTRY_PORT, ISSUER_PORT = 3128, 5443, 8443
PROXY_PASSWORD, REGISTRY_PASSWORD = "pr0xy-Passw0rd", 'it\'s "a" $ecret\\ä'


def programs():
    """Unpacked, since the registry's package would start a service on this machine."""

    def unpack(folder):
        subprocess.run(["apt-get", "-qq", "download", "tinyproxy-bin", "docker-registry"], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)

    return cache.entry("tinyproxy-and-registry", unpack) / "usr/bin"


def install():
    programs()
    node_image.prepare("1.34.0")


@contextmanager
def hosts(folder, names):
    """Names that the lab resolves, and its containers do not."""
    (file := folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in names.items()))
    subprocess.run(["mount", "--bind", file, "/etc/hosts"], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "/etc/hosts"], check=True)


@contextmanager
def proxy(folder):
    settings = f"Port {PROXY_PORT}\nLogLevel Connect\nMaxClients 100\nBasicAuth node {PROXY_PASSWORD}\n"
    (config := folder / "tinyproxy.conf").write_text(settings)
    with Daemon([programs() / "tinyproxy", "-d", "-c", config], folder / "proxy.log") as daemon:
        yield daemon


def proxy_url(address):
    return f"http://node:{quote(PROXY_PASSWORD, safe='')}@{address}:{PROXY_PORT}"


@contextmanager
def registry(folder, certificates, name):
    """On loopback, so that a node reaches it through the proxy or not at all. It holds `tools/busybox`."""
    hashed = bcrypt.hashpw(REGISTRY_PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    (users := folder / "htpasswd").write_text(f"puller:{hashed}\n")
    tls = {"certificate": str(certificates.server), "key": str(certificates.server_key)}
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
        "http": {"addr": f"127.0.0.1:{REGISTRY_PORT}", "tls": tls},
        "auth": {"htpasswd": {"realm": "company", "path": str(users)}},
    }
    (config := folder / "registry.json").write_text(json.dumps(settings))
    with Daemon([programs() / "docker-registry", "serve", config], folder / "registry.log") as daemon:
        daemon.wait_for_output("listening on")
        _push(folder, certificates, f"https://{name}:{REGISTRY_PORT}/v2/tools/busybox")
        yield daemon


def _push(folder, certificates, url):
    login = urllib3.make_headers(basic_auth=f"puller:{REGISTRY_PASSWORD}", basic_auth_encoding="utf-8")
    client = urllib3.PoolManager(ca_certs=str(certificates.ca), headers=login)

    def blob(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        place = client.request("POST", f"{url}/blobs/uploads/").headers["Location"]
        assert client.request("PUT", f"{place}&digest={digest}", body=data).status == 201
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}

    files = archives.write(folder / "layer.tar", {"busybox": packages.installed() / "parts/usr/bin/busybox"})
    layer = blob("layer.v1.tar", files.read_bytes())
    config = archives.image([], {archives.sha256(files): files}, {"Cmd": ["/busybox", "true"]})["config.json"]
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", config), "layers": [layer]}
    headers = login | {"Content-Type": "application/vnd.oci.image.manifest.v1+json"}
    assert client.request("PUT", f"{url}/manifests/1", body=json.dumps(manifest), headers=headers).status == 201


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@contextmanager
def issuer(certificates, url):
    """Serves OpenID Connect's discovery document and one key. Yields a function that signs a user's token."""
    key = rsa.generate_private_key(65537, 2048)
    public = {"kty": "RSA", "e": "AQAB", "n": _encoded(key.public_key().public_numbers().n.to_bytes(256))}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            discovery = {"issuer": url, "jwks_uri": f"{url}/keys", "id_token_signing_alg_values_supported": ["RS256"]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [public]} if self.path == "/keys" else discovery).encode())

    def token(user, client):
        claims = {"iss": url, "aud": client, "sub": user, "exp": int(time.time()) + 3600}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return f"{signed}.{_encoded(key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server, certificates.server_key)
    # The lab's namespace has no address on the nodes' network until `up` has made that.
    with http.server.ThreadingHTTPServer(("", ISSUER_PORT), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield token
        finally:
            server.shutdown()
