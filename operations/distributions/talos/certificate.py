"""The names in the certificate that a control plane's API server presents."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from kubewright.model.identity import Authority
from kubewright.model.plan import API_PORT
from kubewright.operations.clients.https import Unavailable


def lacking(authority: Authority, address: str, names: Iterable[str]) -> list[str]:
    context = ssl.create_default_context(cadata=authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in `mutual_tls`
    try:
        with (
            socket.create_connection((address, API_PORT), timeout=5) as plain,
            context.wrap_socket(plain, server_hostname=address) as secure,
        ):
            certificate: Any = secure.getpeercert()
    except OSError as error:
        raise Unavailable(f"{address}: {error}") from None
    held = {_spelled(name) for _, name in certificate.get("subjectAltName", ())}
    return [name for name in names if _spelled(name) not in held]


def _spelled(name: str) -> str:
    with suppress(ValueError):
        return str(ip_address(name.strip()))
    return name.lower()
