"""The Proxmox API, as the stand-in for the proxmoxve plugin calls it."""

import json
import os
import ssl
import time
from collections.abc import Mapping
from functools import cache
from http.client import HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from tests.plugins.serve import Call, Failure


class Missing(Failure):
    """Proxmox says that the object does not exist."""


@cache
def _context(insecure: bool) -> ssl.SSLContext:
    context = ssl.create_default_context()  # which reads SSL_CERT_FILE, as Go does
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def request(call: Call, method: str, path: str, values: Mapping[str, object] = {}) -> Any:
    token = call.config.get("apiToken") or os.environ.get("PROXMOX_VE_API_TOKEN")
    form = urlencode(
        {key: int(one) if isinstance(one, bool) else one for key, one in values.items() if one is not None}
    )
    in_body = method in ("POST", "PUT")
    headers = {"Authorization": f"PVEAPIToken={token}", "Content-Type": "application/x-www-form-urlencoded"}
    context = _context(bool(call.config.get("insecure")))
    connection = HTTPSConnection(urlsplit(call.config["endpoint"]).netloc, timeout=120, context=context)
    try:
        url = f"/api2/json{quote(path)}" + (f"?{form}" if form and not in_body else "")
        connection.request(method, url, form if in_body else None, headers)
        response = connection.getresponse()
        body = response.read()
    except (OSError, HTTPException) as error:
        raise Failure(f"failed to perform HTTP {method} request (path: {path}) - Reason: {error}") from None
    finally:
        connection.close()
    if response.status != 200:
        kind = Missing if "does not exist" in response.reason or "no such" in response.reason else Failure
        raise kind(f"received an HTTP {response.status} response - Reason: {response.reason} {body.decode()}")
    return json.loads(body)["data"]


def task(call: Call, method: str, path: str, values: Mapping[str, object] = {}) -> None:
    upid = request(call, method, path, values)
    while (status := request(call, "GET", f"/nodes/{upid.split(':')[1]}/tasks/{upid}/status"))["status"] == "running":
        time.sleep(0.1)
    if status["exitstatus"] != "OK":
        raise Failure(f'task "{upid}" failed to complete with exit code: {status["exitstatus"]}')
