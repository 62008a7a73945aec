"""What every stand-in for a released plugin does: it refuses what it does not model, and reports diffs by path."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import grpc

from kubewright.tools.plugins import wire
from kubewright.tools.plugins.wire import UNKNOWN, decode, provider_pb2

ENGINE_KEYS = frozenset({"version", "pluginDownloadURL", "__internal", "__defaults"})
CONFIGURED = provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True)
_ABOUT_A_RESOURCE = ("Check", "Diff", "Create", "Read", "Update", "Delete")


class Failure(Exception):
    """A refusal or a failed operation."""


def type_of(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2]


def accept(package: str, request: provider_pb2.CheckRequest, modelled: Collection[str]) -> provider_pb2.CheckResponse:
    if unknown := sorted(decode(request.news).keys() - modelled - ENGINE_KEYS):
        raise Failure(f"the {package} stand-in does not model {', '.join(unknown)}")
    return provider_pb2.CheckResponse(inputs=request.news)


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


def diff_response(changed: Sequence[str], replaces: Sequence[str]) -> provider_pb2.DiffResponse:
    kinds = dict.fromkeys(changed, provider_pb2.PropertyDiff.UPDATE)
    kinds |= dict.fromkeys(replaces, provider_pb2.PropertyDiff.UPDATE_REPLACE)

    def keys(paths: Collection[str]) -> list[str]:
        return sorted({path.partition(".")[0].partition("[")[0] for path in paths})

    return provider_pb2.DiffResponse(
        changes=provider_pb2.DiffResponse.DIFF_SOME if kinds else provider_pb2.DiffResponse.DIFF_NONE,
        diffs=keys(kinds),
        replaces=keys(replaces),
        detailedDiff={path: provider_pb2.PropertyDiff(kind=kind, inputDiff=True) for path, kind in kinds.items()},
        hasDetailedDiff=True,
    )


def serve(
    package: str, types: Collection[str], handlers: Mapping[str, wire.Handler], stop: Callable[[], object]
) -> NoReturn:
    """Run as the plugin `package`, for these resource types."""

    def guarded(name: str) -> wire.Handler:
        def handle(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                if name in _ABOUT_A_RESOURCE and type_of(request.urn) not in types:
                    raise Failure(f"the {package} stand-in does not model {type_of(request.urn)}")
                return handlers[name](request, context)
            except Failure as failure:
                context.abort(grpc.StatusCode.UNKNOWN, str(failure))

        return handle

    wire.listen({name: guarded(name) for name in handlers}, stop=stop, alive=lambda: True)
