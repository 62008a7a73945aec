"""Stands in for Volcano's admission pod: it serves with the pod's Secret, at the pod's Service, and admits all."""

import base64
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.admitted.append(request["kind"]["kind"])
        body = json.dumps(review | {"response": {"uid": request["uid"], "allowed": True}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def volcano_admission(bench, namespace):
    """Yields the list of the kinds that it has admitted."""
    volumes = bench.get("deployment", "volcano-admission", namespace)["spec"]["template"]["spec"]["volumes"]
    secret = bench.secret(next(volume["secret"]["secretName"] for volume in volumes if "secret" in volume), namespace)
    (bench.folder / "webhook.pem").write_bytes(secret["tls.crt"] + secret["tls.key"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bench.folder / "webhook.pem")

    # The real pod writes its authority into the webhooks when it starts.
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
    configurations = json.loads(bench.api.kubectl("get", kinds, "-o", "json"))
    for configuration in configurations["items"]:
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = base64.b64encode(secret["ca.crt"]).decode()
    bench.api.kubectl("replace", "-f", "-", stdin=json.dumps(configurations))

    address = bench.get("service", "volcano-admission-service", namespace)["spec"]["clusterIP"]
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)  # the lab's own loopback
    try:
        with ThreadingHTTPServer((address, 443), Handler) as server:
            server.socket, server.admitted = context.wrap_socket(server.socket, server_side=True), []
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield server.admitted
            finally:
                server.shutdown()
    finally:
        subprocess.run(["ip", "address", "delete", f"{address}/32", "dev", "lo"], check=True)
