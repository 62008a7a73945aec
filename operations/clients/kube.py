"""The Kubernetes API, reached at whichever control plane answers.

The official client talks to one server only, and its import would add a second to every step.
"""

import time
from collections.abc import Sequence

from kubewright.model.identity import Authority
from kubewright.model.plan import API_PORT
from kubewright.operations.clients.certificates import client_context
from kubewright.operations.clients.https import Client, Json, Refused, Unavailable, origin

PATIENCE = 30


def _url(server: str) -> str:
    return server if server.startswith("https://") else origin(server, API_PORT)


class Kube:
    """Each server is an address or a URL. A request is retried for `patience` seconds, which outlasts an election."""

    def __init__(self, authority: Authority, servers: Sequence[str], patience: float = PATIENCE) -> None:
        self._client = Client(client_context(authority, "kubewright", ["system:masters"]))
        self._urls = [_url(server) for server in dict.fromkeys(servers)]
        self._patience = patience

    def _request(self, method: str, path: str, body: Json | None = None, kind: str = "application/json") -> Json:
        deadline = time.monotonic() + self._patience
        while True:
            reasons = []
            for url in self._urls:
                try:
                    answer = self._client.request(method, url + path, body, kind)
                except Unavailable as reason:
                    reasons.append(str(reason))
                else:
                    self._urls = [url, *(other for other in self._urls if other != url)]
                    return answer
            if time.monotonic() >= deadline:
                raise Unavailable(f"the Kubernetes API does not answer ({'; '.join(reasons)})")
            time.sleep(0.5)

    def require_ready(self, server: str) -> None:
        """Ask one server, once."""
        self._client.request("GET", _url(server) + "/readyz", timeout=5)

    def is_ready(self, server: str) -> bool:
        try:
            self.require_ready(server)
        except (Unavailable, Refused):
            return False
        return True

    def get(self, path: str) -> Json:
        return self._request("GET", path)

    def find(self, path: str) -> Json | None:
        return self._unless_missing("GET", path)

    def items(self, path: str) -> list[Json]:
        return list(self.get(path).get("items") or [])

    def post(self, path: str, body: Json) -> Json:
        return self._request("POST", path, body)

    def patch(self, path: str, body: Json) -> Json:
        """A JSON merge patch: None removes a key, and a list replaces the old one."""
        return self._request("PATCH", path, body, "application/merge-patch+json")

    def delete(self, path: str) -> None:
        self._unless_missing("DELETE", path)

    def nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: node for node in self.items("/api/v1/nodes")}

    def _unless_missing(self, method: str, path: str) -> Json | None:
        try:
            return self._request(method, path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
