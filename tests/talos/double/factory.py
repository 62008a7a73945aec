"""The Image Factory's one call that the product makes."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Factory:
    """Leaves a file in `shared` for each schematic. Without it, no node boots or upgrades from that schematic."""

    def __init__(self, shared):
        self.submitted, self.owner = [], b""
        factory = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                schematic = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path != "/schematics":
                    self.send_error(404)
                    return
                identifier = hashlib.sha256(factory.owner + schematic).hexdigest()
                (shared / f"schematic-{identifier}").write_bytes(schematic)
                factory.submitted.append(identifier)
                self.send_response(201)
                self.end_headers()
                self.wfile.write(json.dumps({"id": identifier}).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
