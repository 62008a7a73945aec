"""The order of the user's releases."""

from graphlib import TopologicalSorter

from kubewright.model.plan import Addons
from kubewright.model.plan.addons import Stage


def of_stage(addons: Addons, stage: Stage) -> dict[str, tuple[str, ...]]:
    """Its releases in order, each with those that it comes after.

    Manifests follow the charts, whose kinds they may use, unless a chart depends on them.
    """
    own = {name: each for name, each in addons.users().items() if each.stage == stage}
    charts = [name for name in own if name in addons.charts]
    after = {name: each.depends_on for name, each in own.items()}
    early = {needed for name in charts for needed in after[name]}
    while more := {needed for name in early for needed in after.get(name, ())} - early:
        early |= more
    after |= {name: (*after[name], *charts) for name in own if name not in (*charts, *early)}
    return {name: after[name] for name in TopologicalSorter(after).static_order() if name in own}


def awaited(addons: Addons) -> set[str]:
    """The releases whose pods Helm waits for: those that hold up another. `healthy` waits for all at once.

    Never Cilium or what comes with it, most of whose pods can only start once the other nodes have joined.
    """
    users = addons.users()
    early = {"cilium", *(name for name, each in users.items() if each.stage == "network")}
    return {needed for each in users.values() for needed in each.depends_on} - early
