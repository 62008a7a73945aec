"""Serves a hypervisor's stand-in: a few resource types, written on plain dictionaries."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from google.rpc.status_pb2 import Status

from kubewright.tools.plugins import serve as shared
from kubewright.tools.plugins.serve import Failure, differences
from kubewright.tools.plugins.wire import UNKNOWN, Properties, decode, encode, provider_pb2

__all__ = ["UNKNOWN", "Call", "Diff", "Failure", "PartlyMade", "Properties", "Resource", "differences", "serve"]

Connect = Callable[[Properties], object]


class PartlyMade(Failure):
    """A failed create, after which the engine records the resource all the same."""

    def __init__(self, message: str, *, id: str, state: Properties) -> None:
        super().__init__(message)
        self.id, self.state = id, state


@dataclass(frozen=True)
class Call:
    urn: str
    id: str
    news: Properties
    olds: Properties
    """The stored inputs."""
    state: Properties
    """The stored outputs."""
    ignore_changes: Sequence[str]
    config: Properties

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[-1]


@dataclass(frozen=True)
class Diff:
    changed: Sequence[str] = ()
    replaces: Sequence[str] = ()
    delete_before_replace: bool = False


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


@contextmanager
def _recording(context: grpc.ServicerContext, inputs: Struct):
    try:
        yield
    except PartlyMade as failure:
        detail = Packed()
        detail.Pack(
            provider_pb2.ErrorResourceInitFailed(
                id=failure.id, properties=encode(failure.state, inputs), inputs=inputs, reasons=[str(failure)]
            )
        )
        status = Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(failure), details=[detail])
        context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
        raise


class _Provider:
    def __init__(self, package: str, resources: Mapping[str, Resource], connect: Connect | None) -> None:
        self._package, self._resources, self._connect = package, resources, connect
        self._config: Properties = {}

    def _open(self, request, **values: Struct) -> tuple[Resource, Call]:
        return self._resources[shared.type_of(request.urn)], Call(
            urn=request.urn,
            id=getattr(request, "id", ""),
            ignore_changes=list(getattr(request, "ignoreChanges", ())),
            config=self._config,
            **{name: decode(values.get(name, Struct())) for name in ("news", "olds", "state")},
        )

    def configure(self, request, _):
        given = decode(request.args)
        self._config = {key: _setting(given[key]) for key in given.keys() - shared.ENGINE_KEYS}
        if self._connect:
            self._connect(self._config)
        return shared.CONFIGURED

    def check(self, request, _):
        resource, call = self._open(request, news=request.news, olds=request.olds)
        shared.accept(self._package, request, resource.inputs)
        return provider_pb2.CheckResponse(inputs=encode(resource.check(call), request.news))

    def diff(self, request, _):
        resource, call = self._open(request, news=request.news, olds=request.old_inputs, state=request.olds)
        diff = resource.diff(call)
        response = shared.diff_response(diff.changed, diff.replaces)
        response.deleteBeforeReplace = diff.delete_before_replace
        return response

    def create(self, request, context):
        resource, call = self._open(request, news=request.properties)
        with _recording(context, request.properties):
            id, state = ("", resource.preview(call)) if request.preview else resource.create(call)
        return provider_pb2.CreateResponse(id=id, properties=encode(state, request.properties))

    def read(self, request, _):
        resource, call = self._open(request, olds=request.inputs, state=request.properties)
        if (found := resource.read(call)) is None:
            return provider_pb2.ReadResponse()
        return provider_pb2.ReadResponse(
            id=request.id, properties=encode(found[0], request.properties), inputs=encode(found[1], request.inputs)
        )

    def update(self, request, _):
        resource, call = self._open(request, news=request.news, olds=request.old_inputs, state=request.olds)
        state = resource.preview(call) if request.preview else resource.update(call)
        return provider_pb2.UpdateResponse(properties=encode(state, request.news))

    def delete(self, request, _):
        resource, call = self._open(request, olds=request.old_inputs, state=request.properties)
        resource.delete(call)
        return Empty()


def serve(
    package: str,
    resources: Mapping[str, Resource],
    *,
    config: frozenset[str],
    connect: Connect | None = None,
    escort=None,
) -> NoReturn:
    """Run as the plugin `package`. `config` names the provider's inputs that are modelled; `connect` gets them."""
    provider = _Provider(package, resources, connect)
    handlers = {
        "CheckConfig": lambda request, _: shared.accept(package, request, config),
        "Configure": provider.configure,
        "Check": provider.check,
        "Diff": provider.diff,
        "Create": provider.create,
        "Read": provider.read,
        "Update": provider.update,
        "Delete": provider.delete,
        "Cancel": lambda *_: Empty(),
    }
    shared.serve(package, resources, escort.around(handlers) if escort else handlers, stop=lambda: None)
