"""Starts etcd, once in the life of a cluster."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubewright.model.errors import KubewrightError
from kubewright.model.plan import Node
from kubewright.operations.distributions.base import Presence
from kubewright.operations.reporting.progress import say, together, wait
from kubewright.operations.steps import scheduler
from kubewright.operations.steps.blank import make_blank
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.snapshots import RESTORE_VARIABLE


def bootstrap(live: Live) -> None:
    if not live.has_kubernetes:
        if not live.run.established:  # later nothing may join before the guards of remade machines have gone
            scheduler.admit(live, live.plan.nodes)
        return
    if live.run.waves:
        live.keep_records(live.hypervisor.inventory())
    if not live.run.established:
        # All of them, because any one might hold etcd from a run that was killed before Pulumi recorded it.
        planned = live.plan.control_planes
        presences = together(live.reach, planned)
        departing = [node for node in live.run.departing if node.is_control_plane]
        if Presence.MEMBER not in [*presences, *together(live.distribution.probe, departing)]:
            _start_cluster(live, planned[0], presences[0])
    wait("cluster", "the Kubernetes API", live.kube.nodes, live.limits.timeout)
    # Only under `kubewright restore`: a finished run's steps run again when, for one, the Proxmox token changes.
    if live.run.restoring and not live.run.established and RESTORE_VARIABLE in os.environ:
        _forget_old_nodes(live)
    live.await_endpoint()


def _forget_old_nodes(live: Live) -> None:
    """The snapshot's Nodes still look Ready, and some may be of machines that the Plan no longer has."""
    planned = live.plan.control_planes
    presences = together(live.distribution.probe, planned)
    founders = {node.name for node, presence in zip(planned, presences, strict=True) if presence is Presence.MEMBER}
    for name in live.kube.nodes().keys() - founders:
        live.kube.delete(f"/api/v1/nodes/{name}")


def _start_cluster(live: Live, first: Node, presence: Presence) -> None:
    snapshot = Path(os.environ.get(RESTORE_VARIABLE, "")) if live.run.restoring else None
    if snapshot and not snapshot.is_file():
        raise KubewrightError(
            "a restore did not finish; run `kubewright restore` again, or `pulumi destroy` to start with an empty "
            "cluster"
        )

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
