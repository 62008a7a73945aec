"""Hands the program the state that its last run left."""

from dataclasses import replace
from typing import Any

import pulumi
from google.protobuf.struct_pb2 import Struct
from pulumi import ComponentResource, ResourceOptions
from pulumi.resource import StateMigrationArgs
from pulumi.runtime import rpc, settings
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.sync_await import _sync_await

from kubewright.model.history import History, own_resources, read_history, verb_of


class Remembering(ComponentResource):
    """A component that knows its children's earlier state as soon as it is registered.

    A state migration that migrates nothing is the one way that works in preview, `up`, `--target` and inline
    Automation alike: `pulumi stack export` can read another back end, and a StackReference lags after a failure.
    An engine without the feature fails the registration, so a stack is never mistaken for an empty one.
    """

    def _register(self, kind: str, name: str, opts: ResourceOptions | None) -> None:
        seen: list[dict[str, Any]] = []

        def look(args: StateMigrationArgs) -> None:
            seen[:] = args.old_state

        super().__init__(kind, name, None, ResourceOptions.merge(opts, ResourceOptions(state_migrations=[look])))
        urn = _sync_await(self.urn.future())  # the engine calls back before it answers
        assert urn, "a registration that failed has raised"
        # Silence means a new component, or else a refresh or destroy with --run-program, which migrate nothing.
        self.history: History = read_history(own_resources(seen, seen[0]["urn"])) if seen else _from_the_store(urn)
        self._deploying = bool(seen) or not self.history.intent
        seen.clear()  # the SDK keeps the callback, and with it a copy of the whole state


def _ask_engine(function: str, key: str) -> Any:
    """Not the SDK's invoke, which would also look up each resource that any output in the stack refers to."""
    arguments, monitor = Struct(), settings.get_monitor()
    arguments[key] = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    assert monitor, "a component was just registered with it"
    answer = monitor.Invoke(ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}", args=arguments))
    return getattr(answer, "return")["outputs"]


def _from_the_store(urn: str) -> History:
    """From the engine's own state store. That gives only outputs, which repeat the inputs."""
    # The second call crashes the engine on a stack that was never deployed. A refresh or destroy takes no input
    # from the program, so a stack without outputs has nothing that a wrong Plan could spoil.
    if not _ask_engine("readStackOutputs", "name"):
        return History()
    stored = _ask_engine("readStackResourceOutputs", "stackName")
    kind, _, name = urn.rpartition("::")
    children = []
    for child, found in stored.items():
        if child.startswith(f"{kind}$"):
            outputs, _ = rpc.deserialize_properties_unwrap_secrets(found["outputs"])
            children.append({"urn": child, "type": found["type"], "inputs": outputs, "outputs": outputs})
    # It gives no parents either, so names tell our steps from another cluster's, and marks our machines.
    # A wave's steps match no name, and need not: they only order a new run.
    steps = [each for each in children if each["urn"] == f"{kind}${each['type']}::{name}-{verb_of(each)}"]
    found = read_history(steps and steps + [each for each in children if not verb_of(each)])
    owner = found.job and found.job.identity.cluster_id
    return replace(found, machines={node: it for node, it in found.machines.items() if it.mark.cluster_id == owner})
