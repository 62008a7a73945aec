"""The rule for kubeadm patches that needs the whole Plan."""

from collections.abc import Iterator

from kubewright.model.errors import Mistake
from kubewright.model.kubeadm_patches.merging import PROXY
from kubewright.model.plan import Plan


def mistakes(plan: Plan) -> Iterator[Mistake]:
    for given in (node.kubeadm for node in plan.control_planes if node.kubeadm and not plan.has_kube_proxy):
        for patch, origin in zip(given.patches, given.origins, strict=True):
            if patch["kind"] == PROXY:
                problem = f"{PROXY} has no effect, since Cilium replaces kube-proxy; remove it"
                yield Mistake(f"{origin.of('kind')}: {problem}", patch)
