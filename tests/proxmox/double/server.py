"""The double's HTTPS front: authentication, routing, and Proxmox's way of reporting errors."""

import json
import re
import socket
import ssl
import threading
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.proxmox.double import schema
from tests.proxmox.double.state import Refusal, Request, bad_parameter

ROUTES = []


def route(methods, template, accepts=""):
    """`accepts` is a regular expression for the names of the parameters that the handler models."""

    def register(handler):
        pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template).replace("volume>[^/]", "volume>."))
        ROUTES.extend((method, template, pattern, accepts, handler) for method in methods.split())
        return handler

    return register


class Call:
    def __init__(self, pve, method, token_id, parts, params, upload, via):
        self.pve, self.method, self.token_id, self.parts, self.params = pve, method, token_id, parts, params
        self.upload, self.via = upload, via
        self.user = token_id.partition("!")[0]
        self.host = parts.get("node")

    def held(self, path):
        """Privilege: whether it propagates."""
        held = self.pve.access.privileges(self.user, path)
        if self.pve.access.tokens[self.token_id]["privsep"]:
            own = self.pve.access.privileges(self.token_id, path)
            held = {name: min(flag, own[name]) for name, flag in held.items() if name in own}
        return held

    def may(self, path, *privileges):
        return any(name in self.held(path) for name in privileges)

    def need(self, path, *privileges):
        """Any one of them."""
        if not self.may(path, *privileges):
            raise Refusal(f"Permission check failed ({path}, {'|'.join(privileges)})", 403)


def _multipart(content_type, body):
    """pveproxy reads the fields in order, and takes all that follows them for the file."""
    params, upload = {}, None
    for part in body.split(b"--" + content_type.partition("boundary=")[2].encode())[1:-1]:
        head, _, data = part[:-2].partition(b"\r\n\r\n")
        names = dict(re.findall(r'; (name|filename)="([^"]*)"', head.decode()))
        if upload is not None:
            raise Refusal("upload failed: the file must be the last field", 501)
        if "filename" in names:
            params[names["name"]], upload = names["filename"], data
        else:
            params[names["name"]] = data.decode()
    return params, upload


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _answer(self):
        pve = self.server.pve
        try:
            status, reason, answer = 200, "OK", {"data": self._dispatch(pve)}
        except Refusal as refusal:
            status, reason, answer = refusal.status, str(refusal), {"data": None}
            answer |= {"errors": refusal.errors} if refusal.errors else {}
            answer |= {"message": f"{reason}\n"} if pve.major >= 9 else {}
            if status in (400, 501):
                pve.faults.append(f"{self.command} {self.path}: {reason} {refusal.errors or ''}")
        except Exception:
            pve.faults.append(traceback.format_exc())
            status, reason, answer = 500, "the double failed", {"data": None}
        body = b"" if status == 401 else json.dumps(answer).encode()
        self.send_response(status, reason)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = _answer

    def _dispatch(self, pve):
        if self.headers.get("Transfer-Encoding"):
            self.close_connection = True
            raise Refusal("chunked transfer encoding not supported", 501)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token_id, _, secret = self.headers.get("Authorization", "").removeprefix("PVEAPIToken=").partition("=")
        if not secret or pve.access.tokens.get(token_id, {}).get("value") != secret:
            raise Refusal("Authentication failed!", 401)
        url, kind = urlsplit(self.path), self.headers.get("Content-Type", "")
        path = re.sub("/+", "/", unquote(url.path)).removeprefix("/api2/json").rstrip("/")
        params, upload = _multipart(kind, body) if kind.startswith("multipart/") else ({}, None)
        params |= dict(parse_qsl(url.query + "&" + ("" if params else body.decode()), keep_blank_values=True))
        pve.requests.append(Request(self.command, path, params, self.server.host))
        for method, template, pattern, accepts, handler in ROUTES:
            if method == self.command and (found := pattern.fullmatch(path)):
                call = Call(pve, method, token_id, found.groupdict(), params, upload, self.server.host)
                for key in params:
                    if not re.fullmatch(accepts, key):
                        raise bad_parameter(key, "the double does not model this parameter")
                if call.host and call.host not in pve.hosts:
                    raise Refusal(f"hostname lookup '{call.host}' failed - failed to get address info")
                if call.host and not pve.hosts[call.host].online:
                    raise Refusal("No route to host", 595)
                if method != "GET" and not pve.hosts[call.via].quorate:
                    raise Refusal("cluster not ready - no quorum?")
                with pve.lock:
                    if real := schema.load(pve.major):
                        schema.check(real, method, template, call)
                    result = handler(pve, call)
                return result() if callable(result) else result  # a task, which must start outside the lock
        raise Refusal(f"Method '{self.command} {path}' not implemented", 501)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, pve, certificates, host, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.pve, self.host = pve, host
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificates.server, certificates.server_key)
        self._open = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        with suppress(OSError), self._context.wrap_socket(request, server_side=True) as connection:
            self._open.add(connection)
            try:
                super().finish_request(connection, client_address)
            finally:
                self._open.discard(connection)

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self._open):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
