"""Pulumi's plugin protocol: its messages, its encoding of values, and a plugin's life as a process."""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import grpc
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.struct_pb2 import Struct

if TYPE_CHECKING:
    from pulumi.runtime.proto import engine_pb2, plugin_pb2, provider_pb2
else:
    # Importing `pulumi` would double a plugin's start-up time, so its generated messages are loaded alone.
    _package = sys.modules["_pulumi_proto"] = ModuleType("_pulumi_proto")
    _package.__path__ = [str(Path(find_spec("pulumi").origin).parent / "runtime" / "proto")]
    engine_pb2, plugin_pb2, provider_pb2 = (
        import_module(f"_pulumi_proto.{name}_pb2") for name in ("engine", "plugin", "provider")
    )

__all__ = ["engine_pb2", "plugin_pb2", "provider_pb2"]

SERVICE = provider_pb2.DESCRIPTOR.services_by_name["ResourceProvider"]
# gRPC would otherwise send loopback calls to the user's HTTP proxy.
OPTIONS = [("grpc.max_receive_message_length", 400 << 20), ("grpc.enable_http_proxy", 0)]
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SIGNATURE = "4dabf18193072939515e22adb298388d"
SECRET = "1b47061264138c4ac30d75fd1eb44270"

Properties = dict[str, Any]
Handler = Callable[[Any, grpc.ServicerContext], Any]


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(SIGNATURE) == SECRET


def _holds_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return is_secret(value) or any(map(_holds_secret, value.values()))
    return isinstance(value, list) and any(map(_holds_secret, value))


def _plain(value: Any) -> Any:
    if is_secret(value):
        return _plain(value["value"])
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _marked(value: Any, like: Any) -> Any:
    if not _holds_secret(like):
        return value
    if isinstance(value, dict) and isinstance(like, dict) and not is_secret(like):
        return {key: _marked(item, like.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [_marked(item, model) for item, model in zip(value, like, strict=True)]
    return {SIGNATURE: SECRET, "value": value}


def decode(struct: Struct) -> Properties:
    """Plain values, with secrets in clear."""
    properties: Properties = _plain(MessageToDict(struct))
    return properties


def encode(properties: Properties, secret_like: Struct) -> Struct:
    """Whatever is secret in `secret_like` is secret at the same path of the result."""
    struct = Struct()
    struct.update(_marked(properties, MessageToDict(secret_like)))
    return struct


def listen(handlers: Mapping[str, Handler], *, stop: Callable[[], object], alive: Callable[[], bool]) -> NoReturn:
    """Serve the engine until it stops this plugin, dies, or `alive` turns false. Then call `stop` and exit."""
    info = plugin_pb2.PluginInfo(version=os.environ.get("KUBEWRIGHT_PLUGIN_VERSION", ""))
    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        name: grpc.unary_unary_rpc_method_handler(
            handler,
            GetMessageClass(SERVICE.methods_by_name[name].input_type).FromString,
            lambda response: response.SerializeToString(),
        )
        for name, handler in {**handlers, "GetPluginInfo": lambda *_: info}.items()
    }
    generic = grpc.method_handlers_generic_handler(SERVICE.full_name, methods)
    server = grpc.server(ThreadPoolExecutor(1024), [generic], options=OPTIONS)

    def leave(*_: object) -> NoReturn:
        stop()
        os._exit(0)  # a normal exit would wait for the calls in flight

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    engine = os.getppid()
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    while os.getppid() == engine and alive():
        time.sleep(0.2)
    leave()
