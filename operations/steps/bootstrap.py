"""Starts etcd, once in the life of a cluster."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.progress import say, together, wait
from kubewright.operations.steps.join import make_blank
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.snapshots import RESTORE_VARIABLE


def bootstrap(live: Live) -> None:
    if not live.run.established:
        # All of them, because any one might hold etcd from a run that was killed before Pulumi recorded it.
        planned = live.plan.control_planes
        presences = together(live.reach, planned)
        departing = [node for node in live.run.departing if node.is_control_plane]
        if Presence.MEMBER not in [*presences, *together(live.distribution.probe, departing)]:
            _start_cluster(live, planned[0], presences[0])
    wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)
    if live.plan.addons.releases() and (endpoint := live.plan.endpoint):
        # The Kubernetes provider tries this address once, and then takes the cluster for dead.
        wait("cluster", f"the API at {endpoint}", lambda: live.kube.require_ready(endpoint), live.limits.timeout)


def _start_cluster(live: Live, first: Node, presence: Presence) -> None:
    snapshot = Path(named) if (named := os.environ.get(RESTORE_VARIABLE)) else None
    if snapshot and not snapshot.is_file():
        raise KubewrightError(f"{RESTORE_VARIABLE}: {snapshot} is not a file; correct or unset the variable")

    def head_start(node: Node) -> None:
        if live.distribution.probe(node) is Presence.BLANK:
            make_blank(live, node, Presence.BLANK)

    make_blank(live, first, presence)
    # The others get ready meanwhile. Whatever goes wrong there, the join step tries again and reports.
    with ThreadPoolExecutor(32) as pool:
        for node in live.plan.nodes:
            if node != first:
                pool.submit(head_start, node)
        say(first.name, "restoring the cluster from the snapshot" if snapshot else "starting the cluster")
        live.distribution.bootstrap(first, snapshot)
        live.await_serving(first)
    say(first.name, "the API is up")
