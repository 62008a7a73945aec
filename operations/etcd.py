"""etcd's membership and snapshots, through its JSON gateway, which every distribution serves on port 2379."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO
from urllib.parse import urlsplit

from kubewright.model.identity import Authority
from kubewright.operations.certificates import client_context
from kubewright.operations.https import Client, Json, Refused, Unavailable
from kubewright.operations.progress import together


@dataclass(frozen=True)
class Member:
    id: str
    name: str  # empty until the member has started once
    address: str
    learner: bool

    def __str__(self) -> str:
        return self.name or self.address


class NoQuorum(Unavailable):
    """etcd itself says so, or most of its members are down. A member that we merely cannot reach is not this."""


def _url(address: str, path: str) -> str:
    return f"https://[{address}]:2379{path}" if ":" in address else f"https://{address}:2379{path}"


class Etcd:
    def __init__(self, authority: Authority, addresses: Sequence[str]) -> None:
        self._client = Client(client_context(authority, "kubewright"))
        self._addresses = list(dict.fromkeys(addresses))

    def _post(self, address: str, path: str, body: Json) -> Json:
        return self._client.request("POST", _url(address, path), body, timeout=8)

    def members(self) -> list[Member]:
        """As a quorum sees them: a removed or cut-off member would answer a plain request with an old list."""
        reasons = []
        for address in self._addresses:
            try:
                answer = self._post(address, "/v3/cluster/member/list", {"linearizable": True})
            except (Unavailable, Refused) as reason:
                reasons.append(str(reason))
                continue
            self._addresses = [address, *(other for other in self._addresses if other != address)]
            return [
                Member(m["ID"], m.get("name", ""), urlsplit(m["peerURLs"][0]).hostname or "", m.get("isLearner", False))
                for m in answer["members"]
            ]
        raise Unavailable(f"etcd has no quorum or does not answer ({'; '.join(reasons)})")

    def ailments(self, members: Sequence[Member]) -> dict[Member, str]:
        """The members that do not serve now, each with the reason."""

        def ailment(member: Member) -> str:
            try:
                answer = self._client.request("GET", _url(member.address, "/health"), timeout=6)
            except (Unavailable, Refused) as reason:
                return str(reason)
            return "" if answer.get("health") == "true" else str(answer.get("reason") or "unhealthy")

        return {member: reason for member, reason in zip(members, together(ailment, members), strict=True) if reason}

    def leader(self, asking: Member) -> str:
        """The id of the leader."""
        return str(self._post(asking.address, "/v3/maintenance/status", {}).get("leader", ""))

    def move_leader(self, leader: Member, successor: Member) -> None:
        self._post(leader.address, "/v3/maintenance/transfer-leadership", {"targetID": successor.id})

    def remove(self, member: Member, via: Member) -> None:
        try:
            self._post(via.address, "/v3/cluster/member/remove", {"ID": member.id})
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def snapshot(self, member: Member, file: IO[bytes]) -> None:
        """Write a snapshot as `etcdctl snapshot save` does: the database, then its SHA-256."""
        digest, last = hashlib.sha256(), b""
        for message in self._client.stream(_url(member.address, "/v3/maintenance/snapshot")):
            if "result" not in message:
                raise Unavailable(f"etcd on {member} gave no snapshot: {message.get('error') or message}")
            digest.update(last)
            last = base64.b64decode(message["result"].get("blob", ""))
            file.write(last)
        if digest.digest() != last:
            raise Unavailable(f"the snapshot from {member} is cut short")
