"""Running shell scripts on nodes as root, over connections that trust the node's own host key alone."""

import io
import logging
import select
import shlex
import socket
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import IO

import paramiko

from kubewright.model.errors import NodeError
from kubewright.model.identity import Identity, private_file, public_line
from kubewright.model.plan import Node

# sshd's PATH lacks some of these, and NixOS has only the last two.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/wrappers/bin:/run/current-system/sw/bin"

_CONNECT_TIMEOUT = 3
_ANSWER_TIMEOUT = 20  # an emulated machine under load needs much of it
_SILENCE_MS = 30_000
_FAILURES = (OSError, EOFError, paramiko.SSHException)

# paramiko logs a traceback for each failed handshake, and a booting machine causes many.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class Unreachable(NodeError):
    """The node does not answer, or stopped answering."""


class WrongHostKey(NodeError):
    """Something answers that cannot prove to be the node."""


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str


def as_input(script: str) -> str:
    """What to feed `sh -s`. The braces make it read all before it runs any, so a script cut short does nothing."""
    return f'{{\nset -eu\nexport LC_ALL=C PATH="$PATH:{PATH}"\n{script}\n}} </dev/null\n'


class Ssh:
    """One connection per node, shared by all threads and reopened when it has died."""

    def __init__(self, identity: Identity, port: int = 22) -> None:
        self._identity = identity
        self._port = port
        self._key = paramiko.Ed25519Key.from_private_key(io.StringIO(private_file(identity.ssh_key)))
        self._transports: dict[tuple[str, str, str], paramiko.Transport] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def run(self, node: Node, stage: str, script: str, timeout: float = 120, check: bool = True) -> Result:
        """Run POSIX shell under `set -eu`. It travels on standard input, so it may hand secrets to shell built-ins."""
        return self._execute(node, stage, "sh -s", io.BytesIO(as_input(script).encode()), timeout, check)

    def upload(self, node: Node, stage: str, source: IO[bytes], path: str, timeout: float = 600) -> None:
        """Stream a file of any size to the node, for root's eyes only."""
        script = 'umask 077 && mkdir -p "${1%/*}" && cat >"$1"'
        self._execute(node, stage, shlex.join(["sh", "-c", script, "sh", path]), source, timeout, check=True)

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()

    def _execute(self, node: Node, stage: str, command: str, stdin: IO[bytes], timeout: float, check: bool) -> Result:
        deadline = time.monotonic() + timeout
        out, err = bytearray(), bytearray()
        try:
            with self._channel(node, stage) as channel:
                channel.settimeout(timeout)
                channel.exec_command(command)
                while chunk := stdin.read(1 << 18):
                    try:
                        channel.sendall(chunk)
                    except OSError:
                        if not channel.closed:
                            raise
                        break  # the command has ended early, and its own message says why
                channel.shutdown_write()
                while True:
                    ended = channel.eof_received or channel.closed
                    while channel.recv_ready():
                        out += channel.recv(1 << 16)
                    while channel.recv_stderr_ready():
                        err += channel.recv_stderr(1 << 16)
                    if ended:
                        break
                    if time.monotonic() > deadline:
                        log = (out + err).decode(errors="replace")
                        raise NodeError(node.name, stage, f"it did not finish in {timeout:.0f} s", log)
                    select.select([channel], [], [], 1)
                code = channel.recv_exit_status()
        except _FAILURES as failure:
            raise Unreachable(node.name, stage, f"no SSH at {node.address}: {str(failure) or 'closed'}") from None
        if code < 0:
            raise Unreachable(node.name, stage, f"the SSH session at {node.address} ended before its command did")
        if code and check:
            raise NodeError(node.name, stage, f"exit code {code}", (err or out).decode(errors="replace"))
        return Result(code, out.decode(errors="replace"), err.decode(errors="replace"))

    def _channel(self, node: Node, stage: str) -> paramiko.Channel:
        key = (node.name, node.birth, node.address)
        with self._locks[node.name]:
            if transport := self._transports.get(key):
                try:
                    return transport.open_session(timeout=_ANSWER_TIMEOUT / 2)
                except _FAILURES:  # the node has restarted since, or died
                    self._transports.pop(key).close()
            transport = self._transports[key] = self._connect(node, stage)
            return transport.open_session(timeout=_ANSWER_TIMEOUT)

    def _connect(self, node: Node, stage: str) -> paramiko.Transport:
        connection = socket.create_connection((node.address, self._port), _CONNECT_TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or keepalives to a dead node are retried for a quarter of an hour
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_MS)
        transport = paramiko.Transport(connection)
        transport.banner_timeout = transport.auth_timeout = _ANSWER_TIMEOUT
        offered = transport.get_security_options()
        offered.key_types = sorted(offered.key_types, key=lambda kind: kind != "ssh-ed25519")
        try:
            transport.start_client(timeout=_ANSWER_TIMEOUT)
            shown = transport.get_remote_server_key()
            if f"{shown.get_name()} {shown.get_base64()}" != public_line(self._identity.host_key(node)):
                raise WrongHostKey(
                    node.name,
                    stage,
                    f"{node.address} answers with the SSH host key {shown.fingerprint}, which is not this node's; "
                    "either another machine has that address, or the image did not take its key from cloud-init",
                )
            transport.auth_publickey("root", self._key)
        except BaseException:
            transport.close()
            raise
        transport.set_keepalive(5)
        return transport
