"""The order in which members are rebuilt."""

from collections.abc import Iterator

from kubewright.model import birth
from kubewright.model.plan import Node, Plan
from kubewright.model.words import some

_Pairs = list[tuple[Node, Node]]


def refusals(old: Plan, new: Plan, kept: _Pairs, rebuilt: _Pairs) -> Iterator[str]:
    planes = [(was, node) for was, node in rebuilt if was.is_control_plane or node.is_control_plane]
    why = birth.explain(rebuilt[0][0], old, rebuilt[0][1], new) if rebuilt else ""
    if new.has_kubernetes and old.control_planes and not any(node.is_control_plane for _, node in kept):
        if len(old.control_planes) == 1 and planes:
            was, node = planes[0]
            grow = "grow to three control planes first" if old.network.vip else "back up, destroy and restore"
            yield (
                f"pools.{node.pool}: {node.name} is the only control plane, and rebuilding it "
                f"({birth.explain(was, old, node, new)}) would lose etcd; put that back, or {grow}"
            )
            return
        if len(planes) < 2:
            yield (
                f"pools.{old.control_planes[0].pool}: no control plane would survive to hand etcd on; "
                "keep one as it is while the new ones join, and change it in a later `pulumi up`"
            )
            return
    if len(rebuilt) > (1 if planes else new.rollout.batch):
        names = [node.name for _, node in rebuilt]
        first = 1 if rebuilt[0] in planes else new.rollout.batch
        yield (
            f"rollout.hold: {len(names)} nodes would be rebuilt at once ({names[0]}: {why}), and one `pulumi up` "
            f"rebuilds at most one control plane, or workers up to rollout.batch ({new.rollout.batch}); "
            f"do it in stages: hold {some(names[first:] or names[1:], 20)}, then release them in turn"
        )
