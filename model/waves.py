"""The order in which `up` comes to the nodes. A wave is one control plane, or workers that go together."""

from collections.abc import Iterable, Iterator, Sequence

from kubewright.model import birth
from kubewright.model.change import Change
from kubewright.model.plan import Node, Plan
from kubewright.model.versions import dotted, minor

_Pairs = list[tuple[Node, Node]]


def batches(nodes: Sequence[Node], size: int) -> list[list[Node]]:
    """Control planes one at a time, then workers by `size`."""
    workers = [node for node in nodes if not node.is_control_plane]
    singly = [[node] for node in nodes if node.is_control_plane]
    return singly + [workers[start : start + size] for start in range(0, len(workers), size)]


def _stages(names: Iterable[str], old: Plan, new: Plan, first: Sequence[str]) -> list[list[list[Node]]]:
    """The waves of a rebuild in three stages: what is or may be out of service, control planes, and workers."""
    wanted, before = set(names), {node.name: node for node in old.nodes}
    pairs = [(before[node.name], node) for node in new.nodes if node.name in wanted]
    lost = [was.name for was, _ in pairs if was.host in new.lost_hosts]
    urgency = {name: place for place, name in enumerate(dict.fromkeys([*lost, *first]))}
    # etcd grows by a promotion before it shrinks by a demotion. Either goes alone, as a control plane does.
    pairs.sort(key=lambda it: (urgency.get(it[0].name, len(urgency)), it[0].is_control_plane - it[1].is_control_plane))
    nodes = [was if was.is_control_plane else node for was, node in pairs]
    urgent = batches([node for node in nodes if node.name in urgency], new.rollout.batch)
    rest = batches([node for node in nodes if node.name not in urgency], new.rollout.batch)
    # No kubelet may be newer than a control plane.
    upgrading = any(node.kubernetes_version != new.kubernetes_version for node in old.control_planes)
    ahead = [wave for wave in urgent if wave[0].is_control_plane or not upgrading]
    planes = [wave for wave in rest if wave[0].is_control_plane]
    return [ahead, planes, urgent[len(ahead) :] + rest[len(planes) :]]


def rebuilds(names: Iterable[str], old: Plan, new: Plan, first: Sequence[str] = ()) -> tuple[tuple[str, ...], ...]:
    """The waves for these nodes. `first` are those that are, or may be, out of service."""
    return tuple(tuple(node.name for node in wave) for stage in _stages(names, old, new, first) for wave in stage)


def in_order(changes: Iterable[Change], old: Plan | None, new: Plan, first: Sequence[str] = ()) -> list[Change]:
    """As `up` acts on them, and those of nodes numbered by wave."""
    changes = list(changes)
    by_node = {change.node: change for change in changes if change.node}
    addons = [change for change in changes if change.addon]
    early = {name for name, chart in new.addons.releases().items() if name == "cilium" or chart.stage == "network"}
    cni = [change for change in addons if change.addon in early]
    numbered = [
        by_node[node.name].model_copy(update={"wave": number})
        for number, wave in enumerate(_waves(by_node, old, new, first), 1)
        for node in wave
    ]
    founding = 0 if old and old.nodes else 1  # the CNI needs an API
    return [*numbered[:founding], *cni, *numbered[founding:], *(change for change in addons if change not in cni)]


def _waves(changes: dict[str, Change], old: Plan | None, new: Plan, first: Sequence[str]) -> list[list[Node]]:
    def having(nodes: Iterable[Node], *actions: str) -> list[Node]:
        return [node for node in nodes if node.name in changes and changes[node.name].action in actions]

    def by_role(waves: list[list[Node]]) -> tuple[list[list[Node]], list[list[Node]]]:
        return [it for it in waves if it[0].is_control_plane], [it for it in waves if not it[0].is_control_plane]

    size = new.rollout.batch
    added = batches(having(new.nodes, "add"), len(new.nodes) or 1)
    if not old:
        return added
    rolled = batches(having(new.nodes, "update"), size) + batches(
        having(new.nodes, "restart", "upgrade", "migrate"), size
    )
    removed = batches(having(reversed(old.nodes), "remove"), size)
    ahead, planes, workers = _stages((node.name for node in having(new.nodes, "rebuild")), old, new, first)
    (new_planes, new_workers), (rolled_planes, rolled_workers) = by_role(added), by_role(rolled)
    if workers:
        return [*ahead, *new_planes, *planes, *rolled_planes, *new_workers, *workers, *rolled_workers, *removed]
    if planes:
        return [*ahead, *new_planes, *planes, *rolled, *new_workers, *removed]
    return [*ahead, *rolled, *added, *removed]


def refusals(old: Plan, new: Plan, kept: _Pairs, rebuilt: _Pairs) -> Iterator[str]:
    """What waves cannot do. All of it needs every control plane to go."""
    if not (new.has_kubernetes and old.control_planes) or any(node.is_control_plane for _, node in kept):
        return
    pool = new.control_planes[0].pool
    if len({node.name for node in (*old.control_planes, *new.control_planes)}) == 1:
        was, node = old.control_planes[0], new.control_planes[0]
        grow = "grow to three control planes first" if old.network.vip else "back up, destroy and restore"
        yield (
            f"pools.{pool}: {node.name} is the only control plane, and rebuilding it "
            f"({birth.explain(was, old, node, new)}) would lose etcd; put that back, or {grow}"
        )
    elif not new.network.vip and not {it.address for it in old.control_planes} & {
        it.address for it in new.control_planes
    }:
        yield (
            f"pools.{pool}: no control plane would keep its address, and with no network.vip the check before a "
            "machine's deletion knows only those; keep one as it is, and change it in a later `pulumi up`"
        )
    # The last completed version: a failed wave's machine has a newer one, and must be free to go back.
    before, after = old.kubernetes_version or "0.0.0", new.kubernetes_version or "0.0.0"
    following = (minor(before)[0], minor(before)[1] + 1)
    if minor(after) < minor(before):
        yield f"cluster.kubernetesVersion: {after} would downgrade the cluster; keep {dotted(minor(before))} or later"
    elif minor(after) > following:
        yield f"cluster.kubernetesVersion: {after} skips a minor version from {before}; go to {dotted(following)} first"
