"""JSON over mutual TLS, as both the Kubernetes API and etcd's gateway speak it."""

import json
import socket
import ssl
import tempfile
from collections.abc import Iterator
from typing import Any

import urllib3

from kubewright.model.errors import KubewrightError
from kubewright.operations.reporting.progress import NotYet

Json = dict[str, Any]


class Unavailable(NotYet):
    """The server gave no answer, or said that it cannot serve now."""


class NoAnswer(Unavailable):
    """Time ran out, and nothing refused the connection."""


class Refused(KubewrightError):
    """The server answered, and said no."""

    def __init__(self, url: str, status: int, body: Json) -> None:
        self.status, self.body = status, body
        super().__init__(f"{url} answered {status}: {body.get('message', '')}")


def origin(address: str, port: int) -> str:
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"


def listens(address: str, port: int, timeout: float) -> bool:
    try:
        socket.create_connection((address, port), timeout).close()
    except OSError:
        return False
    return True


def _decode(data: bytes) -> Json:
    try:
        body = json.loads(data)
    except ValueError:
        body = None
    return body if isinstance(body, dict) else {"message": data.decode(errors="replace").strip()}


def _unavailable(where: str | None, error: Exception) -> Unavailable:
    if isinstance(error, urllib3.exceptions.NewConnectionError):  # which urllib3 counts as a timeout
        return Unavailable(f"{where}: no connection")
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return NoAnswer(f"{where}: no answer in time")
    return Unavailable(f"{where}: {error}")


def mutual_tls(authority: str, certificate: str, key: str) -> ssl.SSLContext:
    """Trusts this authority alone, and logs in with that certificate. All three are PEM."""
    context = ssl.create_default_context(cadata=authority)
    # Python 3.13 turned this on; it refuses certificates that Kubernetes and etcd accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # `ssl` loads keys from a path only. These files have no name, so a killed step leaves no key behind.
    # Two, and rewound: on macOS, opening /dev/fd/N goes on from where N stands.
    with tempfile.TemporaryFile("w+") as public, tempfile.TemporaryFile("w+") as private:
        for file, text in ((public, certificate), (private, key)):
            file.write(text)
            file.seek(0)
        context.load_cert_chain(f"/dev/fd/{public.fileno()}", f"/dev/fd/{private.fileno()}")
    return context


class Client:
    def __init__(self, context: ssl.SSLContext) -> None:
        self._pool = urllib3.PoolManager(ssl_context=context, retries=False, maxsize=32)

    def request(
        self, method: str, url: str, body: Json | None = None, kind: str = "application/json", timeout: float = 15
    ) -> Json:
        try:
            response = self._pool.request(
                method,
                url,
                body=None if body is None else json.dumps(body),
                headers={"Content-Type": kind},
                timeout=urllib3.Timeout(connect=2, read=timeout),
            )
        except urllib3.exceptions.HTTPError as error:
            raise _unavailable(urllib3.util.parse_url(url).netloc, error) from None
        answer = _decode(response.data)
        # An API server says 429 while it fills its caches. To a POST, that is how a budget refuses an eviction.
        if response.status >= 500 or (response.status == 429 and method != "POST"):
            # /readyz lists every check, the passing ones with "[+]".
            lines = [line for line in str(answer.get("message", answer)).splitlines() if not line.startswith("[+]")]
            raise Unavailable(f"{url} answered {response.status}: {' '.join(lines[:3])}")
        if response.status >= 400:
            raise Refused(url, response.status, answer)
        return answer

    def stream(self, url: str) -> Iterator[Json]:
        """POST, and read one JSON object a line."""
        try:
            timeout = urllib3.Timeout(connect=2, read=60)
            response = self._pool.request("POST", url, body="{}", timeout=timeout, preload_content=False)
            for line in response:
                yield _decode(line)
        except urllib3.exceptions.HTTPError as error:
            raise _unavailable(url, error) from None
