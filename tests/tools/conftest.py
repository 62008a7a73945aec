import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PULUMI_BACKEND", "PULUMI_CONFIG", "KUBEWRIGHT_PROJECT", "KUBEWRIGHT_MIRROR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEWRIGHT_UPSTREAM", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def site(tmp_path):
    """Serves `folder` at `url` on loopback. The next `broken` answers stop halfway. `tls` makes it HTTPS."""
    site = SimpleNamespace(folder=tmp_path / "site", requests=[], broken=0, tls=None)
    site.folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            site.requests.append(self.path)

        def log_message(self, *_):
            pass

        def copyfile(self, source, output):
            body = source.read()
            if site.broken:
                site.broken -= 1
                body = body[: len(body) // 2]
            output.write(body)

    class Server(ThreadingHTTPServer):
        def get_request(self):
            connection, address = super().get_request()
            return site.tls.wrap_socket(connection, server_side=True) if site.tls else connection, address

    with Server(("127.0.0.1", 0), partial(Handler, directory=site.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()
