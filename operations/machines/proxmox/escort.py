"""Stands between Pulumi and the Proxmox plugin, which knows one URL, no CA file, and only a VM's last host.

It runs in the plugin's place, so it also serves `refresh` and `destroy`, which run no program.

Arguments: the plugin's executable, then the engine's own.
"""

import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.struct_pb2 import Struct

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Mark
from kubewright.model.run import Credentials
from kubewright.operations.machines.proxmox import guests
from kubewright.operations.machines.proxmox.access import Access
from kubewright.operations.machines.proxmox.api import Api
from kubewright.tools.plugins import wire
from kubewright.tools.plugins.bridge import SHAPE_RECORD
from kubewright.tools.plugins.wire import SERVICE, Handler, provider_pb2
from kubewright.tools.project_files import stack_folder

Call = Callable[[], Any]  # passes the request on


class Escort:
    """Make it before the plugin starts, which reads its environment once."""

    def __init__(self) -> None:
        self._access, self._credentials = Access.from_environment(), Credentials()
        self._api: Api | None = None
        # Go reads this file at its first connection. Having no name, it is never left behind.
        self._trusted = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if usual := ssl.get_default_verify_paths().cafile:
            self._trust(usual)
        if os.path.exists(path := f"/proc/{os.getpid()}/fd/{self._trusted.fileno()}"):
            os.environ["SSL_CERT_FILE"] = path

    def around(self, plugin: Mapping[str, Handler]) -> dict[str, Handler]:
        def handler(name: str, own: Callable[[Any, Call], Any]) -> Handler:
            def handle(request: Any, context: grpc.ServicerContext) -> Any:
                try:
                    return own(request, lambda: plugin[name](request, context))
                except KubewrightError as error:
                    context.abort(grpc.StatusCode.UNKNOWN, str(error))

            return handle

        handlers = {"Configure": self._configure, "Read": self._read, "Update": self._update, "Delete": self._delete}
        return {**plugin, **{name: handler(name, own) for name, own in handlers.items()}}

    def _trust(self, path: str) -> None:
        with suppress(OSError):  # `prepare` and the deeds say so
            self._trusted.write(Path(path).expanduser().read_bytes() + b"\n")

    def _configure(self, request: Any, forward: Call) -> Any:
        given = wire.decode(request.args)
        known = self._access.proxmox.endpoints if self._access else [given.get("endpoint", "")]
        stack = request.urn.removeprefix("urn:pulumi:").partition("::")[0]
        for path in stack_folder().glob(f"Pulumi.{stack}.y*ml"):
            self._access = Access.in_file(path, known) or self._access
        if not self._access:
            return forward()
        proxmox = self._access.proxmox
        self._credentials = Credentials(proxmox_token=given.get("apiToken"))
        if proxmox.ca_file:
            self._trust(proxmox.ca_file)
        endpoint = proxmox.endpoint
        if proxmox.more_endpoints:
            with suppress(KubewrightError):  # a preview needs none of them
                endpoint = self._client().endpoint
        request.args["endpoint"] = endpoint
        for key in [key for key in request.variables if key.endswith(":endpoint")]:
            request.variables[key] = endpoint
        return forward()

    def _client(self) -> Api:
        assert self._access
        self._api = self._api or Api(self._access.proxmox, self._credentials)
        return self._api

    def _is_node(self, state: Struct) -> bool:
        smbios = wire.decode(state).get("smbios") or {}
        return bool(self._access and Mark.find(str(smbios.get("family"))))

    def _read(self, request: Any, forward: Call) -> Any:
        """A VM on a lost host stays as the state has it, until an `up` or `destroy` drops it."""
        if not (self._access and self._is_node(request.properties)):
            return forward()
        if self._access.lost_hosts:
            guest = guests.index(self._client()).get(int(request.id))
            if guest and guest.host in self._access.lost_hosts:
                return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)
        found = forward()
        if found.id:
            _keep_parts(request.properties, found.properties)
            _keep_parts(request.inputs, found.inputs)
        return found

    def _update(self, request: Any, forward: Call) -> Any:
        """Which only ever starts a VM, and then reads it."""
        done = forward()
        if self._is_node(request.olds) and not request.preview:
            _keep_parts(request.olds, done.properties)
        return done

    def _delete(self, request: Any, forward: Call) -> Any:
        if not (self._access and self._is_node(request.properties)):
            return forward()
        if not (guest := guests.index(self._client()).get(int(request.id))):
            return Empty() if guests.sees_all(self._client()) else forward()
        if guest.host in self._access.lost_hosts:
            return Empty()
        request.properties["nodeName"] = guest.host
        return forward()


def _keep_parts(stored: Struct, read: Struct) -> None:
    """These are the rollout's. For a disk that has gone the plugin reads a blank, which it then refuses as an input."""
    for key in ("disks", "networkDevices", "hostpcis"):
        if key in stored.fields and key in read.fields and stored.fields[key] != read.fields[key]:
            read.fields[key].CopyFrom(stored.fields[key])
            read.fields.pop(SHAPE_RECORD, None)


def _forwarder(channel: grpc.Channel, name: str) -> Handler:
    answer = GetMessageClass(SERVICE.methods_by_name[name].output_type)
    call: Any = channel.unary_unary(
        f"/{SERVICE.full_name}/{name}", lambda it: it.SerializeToString(), answer.FromString
    )

    def forward(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return call(request)
        except grpc.RpcError as error:
            # The trailer carries the partial state of a failed create.
            context.set_trailing_metadata(tuple((item.key, item.value) for item in error.trailing_metadata() or ()))
            context.abort(error.code(), error.details() or "")

    return forward


def main() -> NoReturn:
    escort = Escort()
    plugin = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
    assert plugin.stdout
    if not (port := plugin.stdout.readline().strip()).isdigit():
        plugin.kill()
        sys.exit(f"{sys.argv[1]} did not start; run `kubewright setup`")
    threading.Thread(target=shutil.copyfileobj, args=(plugin.stdout, sys.stderr.buffer), daemon=True).start()
    channel = grpc.insecure_channel(f"127.0.0.1:{int(port)}", wire.OPTIONS)
    handlers = escort.around({method.name: _forwarder(channel, method.name) for method in SERVICE.methods})
    wire.listen(handlers, stop=plugin.terminate, alive=lambda: plugin.poll() is None)


if __name__ == "__main__":
    main()
