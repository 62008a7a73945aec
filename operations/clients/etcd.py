"""etcd's membership and snapshots. A gRPC client library would add the import of grpc to every step, for six calls."""

import base64
import hashlib
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO
from urllib.parse import urlsplit

from kubewright.model.identity import Authority
from kubewright.operations.clients.certificates import client_context
from kubewright.operations.clients.https import Client, Json, NoAnswer, Refused, Unavailable, origin
from kubewright.operations.reporting.progress import together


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


class Down(Unavailable):
    """The member's machine answers, and etcd does not serve there."""


class Etcd:
    """Through etcd's JSON gateway. A distribution that has a way of its own overrides the calls to single members."""

    def __init__(self, authority: Authority, addresses: Sequence[str], port: int = 2379) -> None:
        self._client, self._port = Client(client_context(authority, "kubewright")), port
        self._addresses = list(dict.fromkeys(addresses))

    def members(self) -> list[Member]:
        """As a quorum sees them: a removed or cut-off member would answer a plain request with an old list."""
        reasons = []
        for address in self._addresses:
            try:
                members = self._members_at(address)
            except Unavailable as reason:
                reasons.append(reason)
                continue
            self._addresses = [address, *(other for other in self._addresses if other != address)]
            return members
        text, down = "; ".join(map(str, reasons)), sum(isinstance(reason, Down) for reason in reasons)
        if down * 2 > len(reasons) or any(isinstance(reason, NoQuorum) for reason in reasons):
            raise NoQuorum(f"etcd has no quorum ({text})")
        raise Unavailable(f"etcd cannot be reached ({text})")

    def ailments(self, members: Sequence[Member]) -> dict[Member, str]:
        """The members that do not serve now, each with the reason."""

        def ailment(member: Member) -> str:
            try:
                return self._ailment(member)
            except (Unavailable, Refused) as reason:
                return str(reason)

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
        for message in self._client.stream(self._url(member.address, "/v3/maintenance/snapshot")):
            if "result" not in message:
                raise Unavailable(f"etcd on {member} gave no snapshot: {message.get('error') or message}")
            digest.update(last)
            last = base64.b64decode(message["result"].get("blob", ""))
            file.write(last)
        if digest.digest() != last:
            raise Unavailable(f"the snapshot from {member} is cut short")

    def _members_at(self, address: str) -> list[Member]:
        """Raises NoQuorum or Down where that is known, and otherwise Unavailable."""
        try:
            answer = self._post(address, "/v3/cluster/member/list", {"linearizable": True})
        except Refused as refusal:
            raise Unavailable(str(refusal)) from None
        except Unavailable as reason:
            raise self._diagnosis(address, reason) from None
        return [
            Member(m["ID"], m.get("name", ""), urlsplit(m["peerURLs"][0]).hostname or "", m.get("isLearner", False))
            for m in answer["members"]
        ]

    def _diagnosis(self, address: str, reason: Unavailable) -> Unavailable:
        try:
            socket.create_connection((address, self._port), timeout=1).close()
        except ConnectionRefusedError:
            return Down(f"{address}: etcd is not running")
        except OSError:
            return reason
        try:
            status = self._client.request("POST", self._url(address, "/v3/maintenance/status"), {}, timeout=3)
        except NoAnswer:
            # A member that started without a quorum listens, and serves nobody until it has had one.
            return Down(f"{address}: etcd has not begun to serve")
        except (Unavailable, Refused):
            return reason
        return reason if status.get("leader") else NoQuorum(f"{address}: etcd has no leader")

    def _ailment(self, member: Member) -> str:
        answer = self._client.request("GET", self._url(member.address, "/health"), timeout=6)
        return "" if answer.get("health") == "true" else str(answer.get("reason") or "unhealthy")

    def _post(self, address: str, path: str, body: Json) -> Json:
        return self._client.request("POST", self._url(address, path), body, timeout=8)

    def _url(self, address: str, path: str) -> str:
        return origin(address, self._port) + path
