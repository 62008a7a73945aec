"""Which changes of version a running cluster can make."""

from collections import defaultdict
from collections.abc import Iterator

from kubewright.model.plan import Node, Plan
from kubewright.model.versions import NEWEST_KUBERNETES, TALOS_KUBERNETES, dotted, minor, order
from kubewright.model.words import some

_Pairs = list[tuple[Node, Node]]


def refusals(new: Plan, kept: _Pairs) -> list[str]:
    return [*(list(_versions(kept)) or _behind_the_held(new)), *_skew(new)]


def unknown(plan: Plan) -> Iterator[str]:
    """Warnings for releases that came after this one of ours."""
    talos = max((node.talos.version for node in plan.nodes if node.talos), key=order, default=None)
    for key, version, newest in (
        ("cluster.talos.version", talos, max(TALOS_KUBERNETES)),
        ("cluster.kubernetesVersion", plan.kubernetes_version, NEWEST_KUBERNETES),
    ):
        if version and minor(version) > newest:
            yield (
                f"{key}: {version} is newer than this Kubewright knows ({dotted(newest)}); "
                "read its release notes, and try it on a spare cluster first"
            )


def _versions(kept: _Pairs) -> Iterator[str]:
    found = defaultdict(list)
    for was, node in kept:
        if was.kubernetes_version and node.kubernetes_version:
            found["cluster.kubernetesVersion", was.kubernetes_version, node.kubernetes_version].append(node.name)
        if was.talos and node.talos:
            found["cluster.talos.version", was.talos.version, node.talos.version].append(node.name)
    for (key, before, after), names in found.items():
        following = (minor(before)[0], minor(before)[1] + 1)
        if minor(after) < minor(before):
            yield f"{key}: {after} would downgrade {some(names)} from {before}{_no_way_back(before)}"
        elif minor(after) > following:
            step = dotted(following)
            yield f"{key}: {after} skips a minor version from {before} on {some(names)}; go to {step} first"


def _behind_the_held(new: Plan) -> Iterator[str]:
    wanted = new.kubernetes_version or "0.0.0"
    newest = max((node.kubernetes_version or wanted for node in new.nodes), key=order)
    if minor(wanted) < minor(newest):
        yield f"cluster.kubernetesVersion: {wanted} would downgrade the cluster{_no_way_back(newest)}"


def _no_way_back(running: str) -> str:
    return (
        ", and an earlier minor version may not read what a later one stored; "
        f"use any {dotted(minor(running))} release, or restore a backup from before the upgrade"
    )


def _skew(new: Plan) -> Iterator[str]:
    minors = {node.name: minor(node.kubernetes_version) for node in new.nodes if node.kubernetes_version}
    if not minors or not new.kubernetes_version:
        return
    major, wanted = minor(new.kubernetes_version)
    behind = [node.name for node in new.control_planes if minors[node.name] < (major, wanted)]
    ahead = [node.name for node in new.workers if any(minors[node.name] > minors[name] for name in behind)]
    if ahead:
        yield (
            f"rollout.hold: {some(behind)} would stay behind while {some(ahead)} go to Kubernetes "
            f"{new.kubernetes_version}, and no kubelet may be newer than a control plane; "
            "release the control planes, or hold the workers too"
        )
    # Kubernetes allows more, but such a node could no longer catch up one minor at a time.
    elif far := [name for name, version in minors.items() if version < (major, wanted - 1)]:
        yield (
            f"rollout.hold: {some(far)} would fall two minor versions behind Kubernetes {new.kubernetes_version}; "
            f"release them at {major}.{wanted - 1} first"
        )
