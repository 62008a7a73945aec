"""etcd through Talos's own calls. An ingress firewall leaves etcd's port open to the control planes only."""

import re
import shutil
from collections.abc import Sequence
from typing import IO
from urllib.parse import urlsplit

from kubewright.operations.clients import scratch
from kubewright.operations.clients.etcd import Down, Etcd, Member, NoQuorum
from kubewright.operations.clients.https import Unavailable
from kubewright.operations.distributions.talos.api import Api
from kubewright.operations.distributions.talos.talosctl import Failure, File, Silence

# Rows of talosctl's tables. A member that never started has neither a name nor a client URL.
_MEMBER = re.compile(r"\b([0-9a-f]{16}) +(?:([^\s:]+) +)?(https://[^\s,]+).* (true|false) *$", re.MULTILINE)
_STATUS = re.compile(r"%\) +(?P<leader>[0-9a-f]{16})(?: +\d+){3} +(?:true|false) +\S+ +\S+ *(?P<errors>.*)")
_SNAPSHOT_TIMEOUT = 600


class TalosEtcd(Etcd):
    def __init__(self, credentials: File, addresses: Sequence[str]) -> None:
        self._credentials = credentials
        self._addresses = list(dict.fromkeys(addresses))

    def leader(self, asking: Member) -> str:
        return self._status(asking)["leader"]

    def move_leader(self, leader: Member, successor: Member) -> None:
        """Talos takes no wish: it picks the first other member."""
        self._call(leader.address, "forfeit-leadership")

    def remove(self, member: Member, via: Member) -> None:
        try:
            Api(via.address, self._credentials).call("etcd", "remove-member", member.id, timeout=20)
        except Failure as failure:
            if failure.code != "NotFound":
                raise Unavailable(f"{via.address}: {failure}") from None

    def snapshot(self, member: Member, file: IO[bytes]) -> None:
        # talosctl writes beside its target and renames, so it needs a real folder.
        with scratch.folder() as folder:
            path = folder / "etcd.db"
            self._call(member.address, "snapshot", str(path), timeout=_SNAPSHOT_TIMEOUT)
            with path.open("rb") as saved:
                shutil.copyfileobj(saved, file)

    def _members_at(self, address: str) -> list[Member]:
        api = Api(address, self._credentials)
        if not api.listens():
            raise Unavailable(f"{address}: its Talos API does not answer")
        service = None
        try:
            # First, because Talos would wait for ever for a member that does not run.
            if not (service := api.get("services").get("etcd")):
                raise Down(f"{address}: etcd is not running")
            table = api.call("etcd", "members", timeout=10)
        except Failure as failure:
            # Talos's health check is a quorum read.
            failing = service and isinstance(failure, Silence) and not (service["healthy"] or service["unknown"])
            if failing or "no leader" in str(failure):
                raise NoQuorum(f"{address}: Talos reports that etcd has no quorum") from None
            raise Unavailable(f"{address}: {failure}") from None
        if not (rows := _MEMBER.findall(table)):
            raise Unavailable(f"{address}: talosctl lists no member")
        return [Member(id, name, urlsplit(url).hostname or "", learner == "true") for id, name, url, learner in rows]

    def _ailment(self, member: Member) -> str:
        self._members_at(member.address)  # a quorum read, which the status is not
        return self._status(member)["errors"].strip()

    def _status(self, member: Member) -> re.Match[str]:
        if not (row := _STATUS.search(self._call(member.address, "status"))):
            raise Unavailable(f"{member.address}: talosctl shows no status")
        return row

    def _call(self, address: str, *arguments: str, timeout: float = 10) -> str:
        try:
            return Api(address, self._credentials).call("etcd", *arguments, timeout=timeout)
        except Failure as failure:
            raise Unavailable(f"{address}: {failure}") from None
