"""A Helm repository and an OCI registry on one loopback port, both with the small chart."""

import hashlib
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.addons import charts

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def _digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _files(folder):
    subprocess.run(["helm", "package", charts.SMALL, "--destination", folder], check=True, capture_output=True)
    subprocess.run(["helm", "repo", "index", folder], check=True, capture_output=True)
    archive = (folder / "small-0.1.0.tgz").read_bytes()
    config = json.dumps({"apiVersion": "v2", "name": "small", "version": "0.1.0"}).encode()

    def blob(data, kind):
        return {"mediaType": f"application/vnd.cncf.helm.{kind}", "digest": _digest(data), "size": len(data)}

    parts = {"config": blob(config, "config.v1+json"), "layers": [blob(archive, "chart.content.v1.tar+gzip")]}
    manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, **parts}).encode()
    return {
        "/index.yaml": (folder / "index.yaml").read_bytes(),
        "/small-0.1.0.tgz": archive,
        "/v2/": b"{}",
        "/v2/charts/small/tags/list": b'{"name": "charts/small", "tags": ["0.1.0"]}',
        **{f"/v2/charts/small/manifests/{name}": manifest for name in ("0.1.0", _digest(manifest))},
        **{f"/v2/charts/small/blobs/{_digest(data)}": data for data in (config, archive)},
    }


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        data = self.server.files.get(self.path, b"")
        self.send_response(200 if data else 404)
        self.send_header("Content-Type", MANIFEST if "/manifests/" in self.path else "application/octet-stream")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Docker-Content-Digest", _digest(data))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@contextmanager
def mirror(folder, certificates):
    """Yields host:port."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server, certificates.server_key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.files = context.wrap_socket(server.socket, server_side=True), _files(folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
