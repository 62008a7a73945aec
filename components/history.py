"""Hands the program the state that its last run left."""

from typing import Any

from pulumi import ComponentResource, ResourceOptions
from pulumi.resource import StateMigrationArgs
from pulumi.runtime.sync_await import _sync_await

from kubewright.model.history import History, read_history


class Remembering(ComponentResource):
    """A component that knows its children's earlier state as soon as it is constructed.

    A state migration that migrates nothing is the one way that works in preview, `up`, `--target` and inline
    Automation alike: `pulumi stack export` can read another back end, and a StackReference lags after a failure.
    An engine without the feature fails the registration, so a stack is never mistaken for an empty one.
    """

    def __init__(self, kind: str, name: str, opts: ResourceOptions | None) -> None:
        seen: list[dict[str, Any]] = []

        def look(args: StateMigrationArgs) -> None:
            seen[:] = args.old_state

        super().__init__(kind, name, None, ResourceOptions.merge(opts, ResourceOptions(state_migrations=[look])))
        _sync_await(self.urn.future())  # the engine calls back before it answers
        self.history: History = read_history(seen)
