"""Brings what all nodes share, in kubeadm's ConfigMaps and in kube-proxy, to the Plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kubewright.model.kubeadm_patches.merging import CLUSTER, PROXY, Document
from kubewright.model.plan import Node
from kubewright.model.plan.kubeadm import parts
from kubewright.model.run import Job
from kubewright.operations.clients.kube import Kube
from kubewright.operations.distributions.kubeadm import (
    cluster,
    documents,
    kube_proxy,
    machine_config,
    reaching,
    records,
)
from kubewright.operations.reporting.progress import say, wait

_PARTS = {CLUSTER: ("control plane", "etcd"), PROXY: ("kube-proxy",)}


@dataclass(frozen=True, repr=False)
class ClusterWide:
    job: Job
    kube: Kube

    def founded_by(self, node: Node) -> None:
        """`kubeadm init` has stored this node's documents."""
        cluster.note(self.kube, cluster.PATCHES, self._digest(node, CLUSTER))
        cluster.note(self.kube, kube_proxy.NOTE, self._digest(node, PROXY))

    def publish(self, node: Node) -> None:
        if node.is_control_plane:
            cluster.publish(self.kube, self._document(node, CLUSTER), self._digest(node, CLUSTER))

    def move_endpoint(self) -> None:
        if not self.job.plan.network.vip:
            cluster.move_endpoint(self.kube, documents.api_endpoint(self.job.plan))

    def align_kube_proxy(self, members: Sequence[Node]) -> None:
        plan = self.job.plan
        node = next((each for each in plan.control_planes if each.name not in plan.rollout.hold), None)
        if not (node and plan.has_kube_proxy):
            return
        patches, server = self._digest(node, PROXY), None if plan.network.vip else reaching.server(plan)
        if kube_proxy.begin_change(self.kube, self._document(node, PROXY), patches, server):
            say(plan.name, "restarting kube-proxy, one node at a time")
            rolled = partial(kube_proxy.require_rolled, self.kube, len(members))
            wait(plan.name, "kube-proxy", rolled, plan.rollout.timeout)
            cluster.note(self.kube, kube_proxy.NOTE, patches)

    def _document(self, node: Node, kind: str) -> Document:
        return documents.one(self.job.source(node, machine_config.source), kind)

    def _digest(self, node: Node, kind: str) -> str:
        given = parts(node.kubeadm)
        return records.digest(self.job.identity, {name: given[name] for name in _PARTS[kind] if name in given})
