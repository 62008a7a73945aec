"""Kubewright as a Pulumi program (`main`) or as one component of yours (`Cluster`)."""

from typing import TYPE_CHECKING, Any

from kubewright.tools.startup import collect_rarely

if TYPE_CHECKING:
    from kubewright.stacks.cluster import Cluster

__all__ = ["Cluster", "main"]


def main() -> None:
    collect_rarely()  # before the imports, which is why `Cluster` is not among this module's
    from kubewright.stacks import program

    program.main()


def __getattr__(name: str) -> Any:
    if name != "Cluster":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kubewright.stacks.cluster import Cluster

    return Cluster
