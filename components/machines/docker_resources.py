"""A container and a network as dynamic resources: a Command has no `read`, and refresh must notice what vanished.

The state holds each provider as a pickled reference to its class. Keep them stateless, and at this path.
Every preview and destroy waits for their process to import this, so what only `create` needs is imported there.
"""

import sys
from typing import Any

from pulumi import Output, ResourceOptions
from pulumi.dynamic import (
    ConfigureRequest,
    CreateResult,
    DiffResult,
    ReadResult,
    Resource,
    ResourceProvider,
    UpdateResult,
)

from kubewright.operations.machines.docker import engine

Properties = dict[str, Any]
# Not in `diff`, which `--replace` skips: the new one would adopt the old one, and then be deleted as that.
_OLD_FIRST = ResourceOptions(delete_before_replace=True)


class _Provider(ResourceProvider):
    serialize_as_secret_always = False

    def configure(self, req: ConfigureRequest) -> None:
        sys.tracebacklimit = 0  # the SDK shows any error with its traceback, and this process runs nothing else


class NetworkProvider(_Provider):
    def create(self, props: Properties) -> CreateResult:
        from kubewright.components.machines.docker_lifecycle import create_network

        return CreateResult(create_network(props), props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        # The MTU is left out: only a new network takes one, and that would cost every node.
        keys = ("name", "owner", "subnet", "gateway", "subnet6", "gateway6")
        replaces = [key for key in keys if _olds.get(key) != _news.get(key)]
        return DiffResult(changes=bool(replaces), replaces=replaces)

    def read(self, id_: str, props: Properties) -> ReadResult:
        return ReadResult(id_, props) if engine.inspect("network", id_) else ReadResult("", {})

    def delete(self, _id: str, _props: Properties) -> None:
        engine.remove_network(_id, _props["owner"])


class ContainerProvider(_Provider):
    def create(self, props: Properties) -> CreateResult:
        from kubewright.components.machines.docker_lifecycle import create_container

        return CreateResult(create_container(props), _recorded(props))

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        # All else only seeds a new container; the rollout looks after running ones.
        replaces = [key for key in ("mark", "network") if _olds[key] != _news[key]]
        changes = bool(replaces) or not _olds["running"]
        return DiffResult(changes=changes, replaces=replaces)

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        engine.docker("start", _id)
        return UpdateResult(_recorded(_news))

    def read(self, id_: str, props: Properties) -> ReadResult:
        for container in engine.inspect("container", id_):
            return ReadResult(id_, props | {"running": container["State"]["Running"]})
        return ReadResult("", {})

    def delete(self, _id: str, _props: Properties) -> None:
        engine.remove_containers(_id)


def _recorded(props: Properties) -> Properties:
    return {"mark": props["mark"], "network": props["network"], "running": True}


class Network(Resource, module="kubewright", name="Network"):
    def __init__(self, name: str, spec: Properties, opts: ResourceOptions) -> None:
        super().__init__(NetworkProvider(), name, spec, opts.merge(_OLD_FIRST))


class Container(Resource, module="kubewright", name="Container"):
    running: Output[bool]

    def __init__(self, name: str, spec: Properties, opts: ResourceOptions) -> None:
        super().__init__(ContainerProvider(), name, spec | {"running": True}, opts.merge(_OLD_FIRST))
