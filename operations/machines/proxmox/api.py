"""A client for the Proxmox VE API whose errors say what to do.

proxmoxer would replace only the few lines that send a request, and add the import of requests to every step.
"""

import os
import re
import secrets
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

import urllib3

from kubewright.model.errors import FixableError
from kubewright.model.plan import Proxmox
from kubewright.model.run import Credentials
from kubewright.operations.reporting.progress import NotYet, hide, wait

TOKEN_VARIABLE = "PROXMOX_VE_API_TOKEN"
CA_VARIABLE = "KUBEWRIGHT_PROXMOX_CA"  # a CA beside proxmox.caFile. The plugin gets it as its SSL_CERT_FILE
CONNECTIONS = 8  # pveproxy has three workers, so more would only queue

OFFLINE = "bring that host back online, or list it in proxmox.lostHosts if it is gone for good"
_SET_TOKEN = f"run `pulumi config set --secret kubewright:proxmoxToken`, or export {TOKEN_VARIABLE}"
TOKEN_FORM = re.compile(r"[!-~]+@[\w.-]+![\w.-]+=[\w-]+", re.ASCII)


class ProxmoxError(FixableError):
    def __init__(self, problem: str, fix: str, status: int = 0) -> None:
        super().__init__(problem, fix)
        self.status = status


class NotFound(ProxmoxError):
    """Proxmox says so with status 500, as it does most failures."""


class Outdated(ProxmoxError):
    """Someone else has changed the config since it was read."""


class Unreachable(ProxmoxError):
    sent = True  # the request may have arrived


def _kind(reason: str) -> type[ProxmoxError]:
    return Outdated if "file change by other user" in reason else ProxmoxError


def token_from(credentials: Credentials) -> str:
    token = (credentials.proxmox_token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not token:
        raise ProxmoxError("there is no Proxmox API token", _SET_TOKEN)
    if not TOKEN_FORM.fullmatch(token):
        raise ProxmoxError("the Proxmox API token is not of the form USER@REALM!NAME=SECRET", _SET_TOKEN)
    hide(token.rpartition("=")[2])
    return token


def tls_context(ca_file: str | None) -> ssl.SSLContext:
    """Trusts this machine's authorities, and those in the file."""
    context = ssl.create_default_context()
    # Python 3.13 wants a key usage on a CA. The one that Proxmox makes has none.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if ca_file:
        try:
            context.load_verify_locations(os.path.expanduser(ca_file))
        except OSError as error:
            raise ProxmoxError(
                f"proxmox.caFile: {ca_file} cannot be read as PEM certificates ({error.strerror})",
                "copy /etc/pve/pve-root-ca.pem from a host",
            ) from None
    return context


def segment(text: str) -> str:
    return quote(text, safe="")


class Api:
    def __init__(self, settings: Proxmox, credentials: Credentials) -> None:
        self.settings = settings
        token = token_from(credentials)
        self.token_id = token.rpartition("=")[0]
        self._authorization = {"Authorization": f"PVEAPIToken={token}"}
        context = tls_context(self.settings.ca_file or os.environ.get(CA_VARIABLE))
        if self.settings.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._pools = {
            url: urllib3.connection_from_url(
                url, ssl_context=context, cert_reqs=context.verify_mode, maxsize=CONNECTIONS, block=True
            )
            for url in settings.endpoints
        }
        self._chosen = None if settings.more_endpoints else settings.endpoint
        self._choosing = threading.Lock()

    @property
    def endpoint(self) -> str:
        """The URL in use. Any host passes a request on to the one that it concerns."""
        with self._choosing:
            self._chosen = self._chosen or self._choose()
            return self._chosen

    def _choose(self) -> str:
        """The first that answers, and is not cut off from the other hosts."""
        failures, cut_off = [], []
        for url in self._pools:
            try:
                if all(row.get("quorate", 1) for row in self._exchange(url, "GET", "/cluster/status", patience=5)):
                    return url
                cut_off.append(url)
            except ProxmoxError as error:
                if error.status == 403:
                    return url
                failures.append(error)
        if cut_off:
            return cut_off[0]
        problems = "; ".join(dict.fromkeys(error.problem for error in failures))
        raise ProxmoxError(problems, failures[-1].fix, failures[-1].status)

    def get(self, path: str, /, **query: object) -> Any:
        return self.call("GET", path, query)

    def privileges(self, path: str) -> dict[str, int]:
        """Each that the token has there, and whether it reaches the paths below."""
        return dict(self.get("/access/permissions", path=path).get(path, {}))

    def call(self, method: str, path: str, parameters: Mapping[str, object] | None = None) -> Any:
        form = urlencode({key: value for key, value in (parameters or {}).items() if value is not None})
        if method in ("GET", "DELETE"):
            return self._send(method, f"{path}?{form}" if form else path)
        return self._send(method, path, form.encode(), {"Content-Type": "application/x-www-form-urlencoded"})

    def upload(self, path: str, fields: Mapping[str, str], name: str, file: BinaryIO) -> str:
        """Stream a file, and return the task that stores it. Proxmox takes no chunked body, and the file last."""
        boundary = secrets.token_hex(16)
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{part}"{key}"\r\n\r\n{value}\r\n' for key, value in fields.items())
        head += f'{part}"filename"; filename="{name}"\r\nContent-Type: application/octet-stream\r\n\r\n'
        tail = f"\r\n--{boundary}--\r\n"
        length = len(head) + file.seek(0, os.SEEK_END) + len(tail)
        file.seek(0)

        def body() -> Iterator[bytes]:
            yield head.encode()
            yield from iter(lambda: file.read(1 << 20), b"")
            yield tail.encode()

        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(length)}
        return str(self._send("POST", path, body(), headers))

    def finish(self, task: str | None, subject: str, what: str, timeout: float = 300, fix: str = "") -> None:
        """Wait for the task that a call returned, if it returned one. `what` is a noun, such as "the shutdown"."""
        if not task:
            return
        host = task.split(":")[1]  # an upload's task runs where the API does, and not where the storage is

        def outcome() -> str:
            status = self.get(f"/nodes/{host}/tasks/{segment(task)}/status")
            if status["status"] == "running":
                raise NotYet(f"its task on {host} is still running")
            return str(status.get("exitstatus"))

        result = wait(subject, what, outcome, timeout, interval=0.25)
        if result != "OK" and not result.startswith("WARNINGS"):
            raise _kind(result)(f"{subject}: {what} failed: {result}", fix or f"see Task History on {host}")

    def _send(
        self, method: str, path: str, body: bytes | Iterator[bytes] | None = None, headers: Mapping[str, str] = {}
    ) -> Any:
        try:
            return self._exchange(self.endpoint, method, path, body, headers)
        except Unreachable as error:
            if not self.settings.more_endpoints:
                raise
            self._chosen = None
            if error.sent and method != "GET":
                raise
        return self._exchange(self.endpoint, method, path, body, headers)

    def _exchange(
        self,
        url: str,
        method: str,
        path: str,
        body: bytes | Iterator[bytes] | None = None,
        headers: Mapping[str, str] = {},
        patience: float = 120,
    ) -> Any:
        # Only a read is safe to repeat. It is also what meets a kept connection that pveproxy has just closed.
        # urllib3's Retry cannot tell that from a timeout, and would wait three times for a host that hangs.
        for pause in (0.2, 1.0, None) if method == "GET" else (None,):
            try:
                response = self._pools[url].urlopen(
                    method,
                    f"/api2/json{path}",
                    body=body,
                    headers={**self._authorization, **headers},
                    retries=False,
                    timeout=urllib3.Timeout(connect=min(10, patience), read=patience),
                )
                break
            except urllib3.exceptions.HTTPError as error:
                if pause is None or not isinstance(error, urllib3.exceptions.ProtocolError):
                    raise self._unreachable(url, error) from None
                time.sleep(pause)
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if response.status != 200:
            raise self._refused(f"{method} {path.partition('?')[0]}", response, answer)
        if not isinstance(answer, dict) or "data" not in answer:
            raise ProxmoxError(f"{url} is not a Proxmox API", "check proxmox.endpoint")
        return answer["data"]

    def _unreachable(self, endpoint: str, error: Exception) -> ProxmoxError:
        cause = error.__cause__ or error.__context__ or error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProxmoxError(
                f"the certificate of {endpoint} is not trusted ({cause.verify_message})",
                "set proxmox.caFile to a copy of a host's /etc/pve/pve-root-ca.pem, and use a name or address that "
                "the certificate lists; or set proxmox.insecure",
            )
        reason = getattr(cause, "strerror", None) or cause
        failure = Unreachable(f"{endpoint} does not answer ({reason})", "check proxmox.endpoint and the network")
        failure.sent = not isinstance(error, urllib3.exceptions.ConnectTimeoutError)  # which a refusal is, too
        return failure

    def _refused(self, request: str, response: urllib3.BaseHTTPResponse, answer: Any) -> ProxmoxError:
        status, details = response.status, answer if isinstance(answer, dict) else {}
        if status == 401:
            fix = f"check that it exists and has not expired, then {_SET_TOKEN}"
            return ProxmoxError(f"Proxmox does not accept the token {self.token_id}", fix, status)
        # Before 8.4 the reason is only in the status line.
        reason = str(details.get("message") or response.reason).strip()
        reason += "".join(f" {key}: {str(text).strip()}" for key, text in (details.get("errors") or {}).items())
        if status == 403:
            fix = f"grant that to {self.token_id}; `kubewright doctor` lists all that it lacks"
        elif status in (595, 596):
            fix = OFFLINE
        else:
            fix = "run `kubewright doctor`"
        kind = NotFound if status == 500 and "does not exist" in reason else _kind(reason)
        return kind(f"Proxmox refused {request}: {reason}", fix, status)
