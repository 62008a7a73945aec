"""Serves a Terraform provider as the Pulumi plugin that wraps it.

pulumi-tls, pulumi-libvirt and pulumi-proxmoxve are thin wrappers around Terraform providers. This runs the
wrapped provider itself, through Pulumi's dynamic bridge and under the wrapper's names, so the SDKs work unchanged.

Arguments: the package's name, a folder that holds `dynamic` and `terraform-provider-*`, then the engine's own.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import grpc
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.struct_pb2 import Struct

from kubewright.tools.plugins import wire
from kubewright.tools.plugins.wire import SERVICE, Properties, provider_pb2

# The wrapper's type name -> the bridge's, where they differ.
TYPES = {
    "libvirt:index/cloudInitDisk:CloudInitDisk": "libvirt:index/cloudinitDisk:CloudinitDisk",
    "proxmoxve:index/vmLegacy:VmLegacy": "proxmoxve:index/virtualEnvironmentVm:VirtualEnvironmentVm",
    "proxmoxve:index/fileLegacy:FileLegacy": "proxmoxve:index/virtualEnvironmentFile:VirtualEnvironmentFile",
    "proxmoxve:index/userLegacy:UserLegacy": "proxmoxve:index/virtualEnvironmentUser:VirtualEnvironmentUser",
    "proxmoxve:index/roleLegacy:RoleLegacy": "proxmoxve:index/virtualEnvironmentRole:VirtualEnvironmentRole",
    "proxmoxve:download/file:File": "proxmoxve:index/downloadFile:DownloadFile",
    "proxmoxve:user/token:Token": "proxmoxve:index/userToken:UserToken",
}

# Blocks that a wrapper flattens: its name for the object -> the bridge's for a list of one. The state keeps the
# wrapper's shape, or a stack that moves to the released plugin would have its certificate authorities replaced.
FLATTENED = {"tls": {"subject": "subjects"}}

# Describes the state in the bridge's shape. Both the bridge and the wrapper can do without it.
SHAPE_RECORD = "__pulumi_raw_state_delta"


def _edit_structs(message: Any, edit: Callable[[Properties], None]) -> None:
    for _, value in message.ListFields():
        if isinstance(value, Struct):
            properties = MessageToDict(value)
            edit(properties)
            value.Clear()
            value.update(properties)


def _only_item(items: Any) -> Any:
    if wire.is_secret(items):
        item = _only_item(items["value"])
        return None if item is None else {**items, "value": item}
    if isinstance(items, list):
        return items[0] if items else None
    return items


def _renamed(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if path == old or path.startswith(f"{old}.") else path


def to_bridge(request: Any, flattened: dict[str, str]) -> None:
    for field in ("urn", "type"):
        if name := getattr(request, field, None):
            for wrapper_type, bridge_type in TYPES.items():
                name = name.replace(wrapper_type, bridge_type)
            setattr(request, field, name)
    for single, plural in flattened.items():

        def wrap(properties: Properties, single: str = single, plural: str = plural) -> None:
            if (item := properties.pop(single, None)) is not None:
                properties[plural] = item if item == wire.UNKNOWN else [item]

        _edit_structs(request, wrap)
        if hasattr(request, "ignoreChanges"):
            request.ignoreChanges[:] = [_renamed(path, single, f"{plural}[0]") for path in request.ignoreChanges]


def from_bridge(response: Any, flattened: dict[str, str]) -> None:
    for single, plural in flattened.items():

        def unwrap(properties: Properties, single: str = single, plural: str = plural) -> None:
            if plural in properties:
                properties.pop(SHAPE_RECORD, None)
                if (item := _only_item(properties.pop(plural))) is not None:
                    properties[single] = item

        def rename(path: str, single: str = single, plural: str = plural) -> str:
            return _renamed(_renamed(path, f"{plural}[0]", single), plural, single)

        _edit_structs(response, unwrap)
        if isinstance(response, provider_pb2.DiffResponse):
            for paths in (response.diffs, response.replaces, response.stables):
                paths[:] = [rename(path) for path in paths]
            for path in list(response.detailedDiff):
                if rename(path) != path:
                    response.detailedDiff[rename(path)].CopyFrom(response.detailedDiff[path])
                    del response.detailedDiff[path]


def _method(channel: grpc.Channel, name: str) -> Callable[[Any], Any]:
    response_class = GetMessageClass(SERVICE.methods_by_name[name].output_type)
    return channel.unary_unary(
        f"/{SERVICE.full_name}/{name}", lambda request: request.SerializeToString(), response_class.FromString
    )


def _forwarder(call: Callable[[Any], Any], flattened: dict[str, str]) -> wire.Handler:
    def forward(request: Any, context: grpc.ServicerContext) -> Any:
        to_bridge(request, flattened)
        try:
            response = call(request)
        except grpc.RpcError as error:
            # The trailer carries the partial state of a failed create.
            context.set_trailing_metadata(tuple((item.key, item.value) for item in error.trailing_metadata() or ()))
            context.abort(error.code(), error.details() or "")
        from_bridge(response, flattened)
        return response

    return forward


def main() -> NoReturn:
    package, folder, engine = sys.argv[1], Path(sys.argv[2]), sys.argv[-1]
    bridge = subprocess.Popen([folder / "dynamic", engine], stdout=subprocess.PIPE, start_new_session=True)

    def stop() -> None:
        # A Terraform provider ignores SIGINT and would outlive the bridge.
        with suppress(ProcessLookupError):
            os.killpg(bridge.pid, signal.SIGKILL)

    try:
        assert bridge.stdout
        channel = grpc.insecure_channel(f"127.0.0.1:{int(bridge.stdout.readline())}", wire.OPTIONS)
        arguments = [str(next(folder.glob("terraform-provider-*"))), "--provider-name", package]
        parameters = provider_pb2.ParameterizeRequest.ParametersArgs(args=arguments)
        _method(channel, "Parameterize")(provider_pb2.ParameterizeRequest(args=parameters))

        flattened = FLATTENED.get(package, {})
        handlers = {method.name: _forwarder(_method(channel, method.name), flattened) for method in SERVICE.methods}
        wire.listen(handlers, stop=stop, alive=lambda: bridge.poll() is None)
    finally:
        stop()


if __name__ == "__main__":
    main()
