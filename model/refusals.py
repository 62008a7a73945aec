"""Changes that `up` cannot make safely to a running cluster, each with the way forward."""

from collections import defaultdict
from collections.abc import Iterator

from kubewright.model import addon_rules, rules, unused_rules, version_rules, waves
from kubewright.model.effects import differences
from kubewright.model.plan import Node, Plan
from kubewright.model.words import ANEW, some

_Pairs = list[tuple[Node, Node]]


def refusals(old: Plan | None, new: Plan) -> list[str]:
    """`old` is None where no cluster runs yet."""
    if not old:
        return rules.mistakes(new)
    # Another name or back end makes every node a stranger, and all else would only repeat that.
    if found := list(_identity(old, new)):
        return found
    before = {node.name: node for node in old.nodes}
    pairs = [(before[node.name], node) for node in new.nodes if node.name in before]
    kept = [(was, node) for was, node in pairs if was.birth == node.birth]
    rebuilt = [(was, node) for was, node in pairs if was.birth != node.birth]
    fixed = list(_fixed(old, new))
    return [
        *fixed,
        *_shrunk(new, kept),
        *version_rules.refusals(new, kept),
        *_reuse(old, new),
        *_lost_hosts(old, new),
        *([] if fixed else waves.refusals(old, new, kept, rebuilt)),
        *_data(old, new, kept),
        *unused_rules.leftovers(new, old),
        *rules.mistakes(new, old),
        *addon_rules.refusals(old, new),
    ]


def other_cluster(old: Plan, new: Plan) -> list[str]:
    """Why etcd's data and the identity of one Plan cannot serve the other, even on new machines."""
    return list(_identity(old, new)) or list(_fixed(old, new))


def _cannot(key: str, was: object, now: object, why: str = "") -> str:
    before, after = (", ".join(each) if isinstance(each, tuple) else each or "none" for each in (was, now))
    return f"{key}: cannot change from {before} to {after} once the cluster exists{why}; {ANEW}"


def _identity(old: Plan, new: Plan) -> Iterator[str]:
    yield from (each for each in _fixed(old, new) if each.startswith(("cluster.name:", "cluster.distribution:")))
    if old.backend != new.backend:
        yield _cannot(new.backend, old.backend, new.backend)


def _fixed(old: Plan, new: Plan) -> Iterator[str]:
    for edit, _, was, now, _ in differences(old, new, new, "fixed"):
        if not edit.when or edit.when(old, new):
            moved = not new.network.vip and old.control_planes[:1] != new.control_planes[:1]
            why = " (with no VIP it is the control plane's own address)"
            yield _cannot(edit.key, was, now, why if edit.key == "cluster.endpoint" and moved else "")


def _shrunk(new: Plan, kept: _Pairs) -> Iterator[str]:
    found = defaultdict(list)
    for was, node in kept:
        sizes = [("disk", was.disk_gib, node.disk_gib)]
        sizes += [(f"disks.{a.name}.size", a.size_gib, b.size_gib) for a, b in zip(was.disks, node.disks, strict=True)]
        for key, before, after in sizes:
            if after < before:
                found[new.key(node, key), before, after].append(node.name)
    for (key, before, after), names in found.items():
        yield (
            f"{key}: {after}Gi is smaller than the {before}Gi of {some(names)}, and a disk cannot shrink; "
            f"keep {before}Gi, or rebuild each node by raising its generation"
        )


def _reuse(old: Plan, new: Plan) -> Iterator[str]:
    """New machines are made before old ones go, so for a while both would have it."""
    owners = {thing: node.name for node in old.nodes for _, thing in node.exclusive()}
    told = set()
    for node in new.nodes:
        for key, thing in node.exclusive():
            if owners.get(thing, node.name) != node.name and node.pool not in told:
                told.add(node.pool)
                yield (
                    f"{new.key(node, key)}: {node.name} would reuse {thing}, which {owners[thing]} still has "
                    "(a renamed pool is a new one); pick a free one, or remove the old node in an earlier `pulumi up`"
                )


def _lost_hosts(old: Plan, new: Plan) -> Iterator[str]:
    if new.libvirt:
        for host in sorted({str(node.host) for node in old.nodes} - set(new.libvirt.hosts)):
            names = some([node.name for node in old.nodes if node.host == host])
            yield (
                f"libvirt.hosts: {host} is gone, and {names} cannot be removed without its URI; "
                "keep it until they have left, and move them with the pool's `hosts`"
            )


def _data(old: Plan, new: Plan, kept: _Pairs) -> Iterator[str]:
    safe = {node.name for _, node in kept} | set(new.rollout.allow_data_loss)
    if doomed := [node for node in old.nodes if node.disks and node.name not in safe]:
        disks = some(sorted({disk.name for node in doomed for disk in node.disks}))
        yield (
            f"rollout.allowDataLoss: removing or rebuilding {some([node.name for node in doomed], 20)} deletes data "
            f"disks ({disks}); move the data off, then list each of these nodes under rollout.allowDataLoss"
        )
