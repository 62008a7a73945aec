"""Serves a stand-in: a few resource types, written on plain dictionaries, in place of a released plugin."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from google.rpc.status_pb2 import Status

from kubewright.tools.plugins import wire
from kubewright.tools.plugins.wire import UNKNOWN, Properties, decode, encode, engine_pb2, plugin_pb2, provider_pb2

__all__ = ["UNKNOWN", "Call", "Diff", "Failure", "Properties", "Resource", "differences", "serve"]

ENGINE_KEYS = frozenset({"version", "pluginDownloadURL", "__internal", "__defaults"})


class Failure(Exception):
    """A refusal or a failed operation. With `id`, the engine records the resource as partly made."""

    def __init__(self, message: str, *, id: str = "", state: Properties | None = None) -> None:
        super().__init__(message)
        self.id = id
        self.state = state or {}


@dataclass(frozen=True)
class Call:
    urn: str = ""
    id: str = ""
    news: Properties = field(default_factory=dict)
    olds: Properties = field(default_factory=dict)
    """The stored inputs."""
    state: Properties = field(default_factory=dict)
    """The stored outputs."""
    ignore_changes: Sequence[str] = ()
    config: Properties = field(default_factory=dict)
    log: Callable[[str], None] = lambda text: None
    """Shows a status line beside the resource."""
    on_cancel: Callable[[Callable[[], None]], None] = lambda action: None
    """Registers what to do when the engine cancels or dies. It is also done when the call ends."""

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[-1]


@dataclass(frozen=True)
class Diff:
    changed: Sequence[str] = ()
    replaces: Sequence[str] = ()
    delete_before_replace: bool = False


def differences(old: Any, new: Any, path: str) -> Iterator[str]:
    """The property paths, such as `disks[0].size`, at which two values differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            step = f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]"
            yield from differences(old.get(key), new.get(key), path + step)
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
        yield from (f"{path}[{index}]" for index in range(min(len(old), len(new)), max(len(old), len(new))))
    elif old != new or new == UNKNOWN or isinstance(old, bool) != isinstance(new, bool):
        yield path


class Resource:
    inputs: frozenset[str] = frozenset()
    """The inputs that are modelled. Any other is refused."""
    replaces: frozenset[str] = frozenset()
    computed: frozenset[str] = frozenset()
    """The outputs that are unknown in the preview of a create."""

    def check(self, call: Call) -> Properties:
        return call.news

    def diff(self, call: Call) -> Diff:
        paths = {key: list(differences(call.olds.get(key), call.news.get(key), key)) for key in sorted(self.inputs)}
        return Diff(
            changed=[path for key in paths for path in paths[key]],
            replaces=[path for key in paths if key in self.replaces for path in paths[key]],
        )

    def preview(self, call: Call) -> Properties:
        return {key: call.state.get(key, UNKNOWN) for key in self.computed} | call.news

    def preview_id(self, call: Call) -> str:
        """The id in the preview of a create. Empty means unknown."""
        return ""

    def create(self, call: Call) -> tuple[str, Properties]:
        raise Failure("the stand-in does not model creating this resource")

    def read(self, call: Call) -> tuple[Properties, Properties] | None:
        """Return the outputs and inputs as they are now, or None if the resource is gone."""
        return call.state, call.olds

    def update(self, call: Call) -> Properties:
        raise Failure("the stand-in does not model updating this resource")

    def delete(self, call: Call) -> None:
        raise Failure("the stand-in does not model deleting this resource")


def _setting(value: Any) -> Any:
    """The SDKs send a provider's inputs as JSON text, unless they are text."""
    if isinstance(value, str) and value.startswith(("{", "[", "true", "false")):
        with suppress(ValueError):
            return json.loads(value)
    return value


class _Provider:
    def __init__(self, package: str, resources: Mapping[str, Resource], settings: frozenset[str], engine: str) -> None:
        self._package, self._resources, self._settings = package, resources, settings
        self._config: Properties = {}
        self._log = grpc.insecure_channel(engine, wire.OPTIONS).unary_unary(
            "/pulumirpc.Engine/Log", engine_pb2.LogRequest.SerializeToString, Empty.FromString
        )
        self._running: set[Callable[[], None]] = set()
        self._cancelled = threading.Event()

    def _resource(self, urn: str) -> Resource:
        token = urn.split("::", 3)[2].rpartition("$")[2]
        if token not in self._resources:
            raise Failure(f"the {self._package} stand-in does not model {token}")
        return self._resources[token]

    def _refuse_unmodelled(self, given: Properties, modelled: frozenset[str]) -> None:
        if unknown := sorted(given.keys() - modelled - ENGINE_KEYS):
            raise Failure(f"the {self._package} stand-in does not model {', '.join(unknown)}")

    def _call(self, request: Any, context: grpc.ServicerContext, **values: Struct) -> Call:
        def log(text: str) -> None:
            with suppress(grpc.RpcError):  # the engine has gone
                self._log(
                    engine_pb2.LogRequest(severity=engine_pb2.INFO, message=text, urn=request.urn, ephemeral=True)
                )

        def on_cancel(action: Callable[[], None]) -> None:
            def end() -> None:
                self._running.discard(action)
                action()

            self._running.add(action)
            if not context.add_callback(end) or self._cancelled.is_set():
                end()

        decoded = {name: decode(struct) for name, struct in values.items()}
        return Call(
            urn=request.urn,
            id=getattr(request, "id", ""),
            news=decoded.get("news", {}),
            olds=decoded.get("olds", {}),
            state=decoded.get("state", {}),
            ignore_changes=list(getattr(request, "ignoreChanges", ())),
            config=self._config,
            log=log,
            on_cancel=on_cancel,
        )

    def check_config(self, request: provider_pb2.CheckRequest, _: grpc.ServicerContext) -> provider_pb2.CheckResponse:
        self._refuse_unmodelled(decode(request.news), self._settings)
        return provider_pb2.CheckResponse(inputs=request.news)

    def configure(self, request: provider_pb2.ConfigureRequest, _: object) -> provider_pb2.ConfigureResponse:
        self._config = {key: _setting(value) for key, value in decode(request.args).items() if key not in ENGINE_KEYS}
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def check(self, request: provider_pb2.CheckRequest, context: grpc.ServicerContext) -> provider_pb2.CheckResponse:
        resource, call = self._resource(request.urn), self._call(request, context, news=request.news, olds=request.olds)
        self._refuse_unmodelled(call.news, resource.inputs)
        return provider_pb2.CheckResponse(inputs=encode(resource.check(call), request.news))

    def diff(self, request: provider_pb2.DiffRequest, context: grpc.ServicerContext) -> provider_pb2.DiffResponse:
        call = self._call(request, context, news=request.news, olds=request.old_inputs, state=request.olds)
        diff = self._resource(request.urn).diff(call)
        kinds = dict.fromkeys(diff.changed, provider_pb2.PropertyDiff.UPDATE)
        kinds |= dict.fromkeys(diff.replaces, provider_pb2.PropertyDiff.UPDATE_REPLACE)

        def keys(paths: Sequence[str]) -> list[str]:
            return sorted({path.partition(".")[0].partition("[")[0] for path in paths})

        return provider_pb2.DiffResponse(
            changes=provider_pb2.DiffResponse.DIFF_SOME if kinds else provider_pb2.DiffResponse.DIFF_NONE,
            diffs=keys(list(kinds)),
            replaces=keys(diff.replaces),
            deleteBeforeReplace=diff.delete_before_replace,
            detailedDiff={path: provider_pb2.PropertyDiff(kind=kind, inputDiff=True) for path, kind in kinds.items()},
            hasDetailedDiff=True,
        )

    def create(self, request: provider_pb2.CreateRequest, context: grpc.ServicerContext) -> provider_pb2.CreateResponse:
        resource, call = self._resource(request.urn), self._call(request, context, news=request.properties)
        id, state = (resource.preview_id(call), resource.preview(call)) if request.preview else resource.create(call)
        return provider_pb2.CreateResponse(id=id, properties=encode(state, request.properties))

    def read(self, request: provider_pb2.ReadRequest, context: grpc.ServicerContext) -> provider_pb2.ReadResponse:
        call = self._call(request, context, olds=request.inputs, state=request.properties)
        found = self._resource(request.urn).read(call)
        if found is None:
            return provider_pb2.ReadResponse()
        return provider_pb2.ReadResponse(
            id=request.id, properties=encode(found[0], request.properties), inputs=encode(found[1], request.inputs)
        )

    def update(self, request: provider_pb2.UpdateRequest, context: grpc.ServicerContext) -> provider_pb2.UpdateResponse:
        resource = self._resource(request.urn)
        call = self._call(request, context, news=request.news, olds=request.old_inputs, state=request.olds)
        state = resource.preview(call) if request.preview else resource.update(call)
        return provider_pb2.UpdateResponse(properties=encode(state, request.news))

    def delete(self, request: provider_pb2.DeleteRequest, context: grpc.ServicerContext) -> Empty:
        call = self._call(request, context, olds=request.old_inputs, state=request.properties)
        self._resource(request.urn).delete(call)
        return Empty()

    def cancel(self, *_: object) -> Empty:
        self._cancelled.set()
        for action in list(self._running):
            action()
        return Empty()


def _reporting(handler: wire.Handler) -> wire.Handler:
    def handle(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return handler(request, context)
        except Failure as failure:
            if failure.id:
                inputs = request.news if hasattr(request, "news") else request.properties
                detail = Packed()
                detail.Pack(
                    provider_pb2.ErrorResourceInitFailed(
                        id=failure.id, properties=encode(failure.state, inputs), inputs=inputs, reasons=[str(failure)]
                    )
                )
                status = Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(failure), details=[detail])
                context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
            context.abort(grpc.StatusCode.UNKNOWN, str(failure))

    return handle


def serve(package: str, resources: Mapping[str, Resource], *, config: frozenset[str] = frozenset()) -> NoReturn:
    """Run as the plugin `package`. `config` names the provider's inputs that are modelled."""
    provider = _Provider(package, resources, config, engine=sys.argv[-1])
    handlers: dict[str, wire.Handler] = {
        "GetPluginInfo": lambda *_: plugin_pb2.PluginInfo(version=os.environ.get("KUBEWRIGHT_PLUGIN_VERSION", "")),
        "CheckConfig": provider.check_config,
        "Configure": provider.configure,
        "Check": provider.check,
        "Diff": provider.diff,
        "Create": provider.create,
        "Read": provider.read,
        "Update": provider.update,
        "Delete": provider.delete,
        "Cancel": provider.cancel,
    }

    def stop() -> None:
        provider.cancel()

    wire.listen({name: _reporting(handler) for name, handler in handlers.items()}, stop=stop, alive=lambda: True)
