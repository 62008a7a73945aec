"""A node's kubeadm patches and files."""

from collections.abc import Iterator

from kubewright.model.config.kubeadm import KubeadmConfig
from kubewright.model.plan import NodeKubeadm
from kubewright.model.planner.draft import Draft


def problems(draft: Draft) -> Iterator[str]:
    yield from ()


def build(given: KubeadmConfig | None) -> NodeKubeadm | None:
    if not given or not (given.patches or given.files):
        return None
    return NodeKubeadm(patches=given.patches, files=dict(sorted(given.files.items())))
