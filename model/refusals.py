"""Changes that `up` cannot make safely to a running cluster, each with the way forward."""

from collections import defaultdict
from collections.abc import Iterator

from kubewright.model import (
    addon_rules,
    endpoint,
    placement_rules,
    rules,
    slurm_rules,
    unused_rules,
    version_rules,
    waves,
)
from kubewright.model.effects import differences
from kubewright.model.plan import Disk, Node, Plan
from kubewright.model.words import ANEW, some

_Pairs = list[tuple[Node, Node]]
_OWN_FOLDERS = (
    *(f"/var/lib/{name}" for name in ("etcd", "kubelet", "containerd", "kubewright")),
    *("/etc", "/opt/cni", "/opt/kubewright"),
)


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
    fixed = list(_fixed(old, new)) or list(placement_rules.refusals(old, new))
    return [
        *fixed,
        *endpoint.refusals(old, new),
        *_shrunk(new, kept),
        *version_rules.refusals(new, kept),
        *_reuse(old, new),
        *_dropped_hosts(old, new),
        *([] if fixed else waves.refusals(old, new, kept, rebuilt)),
        *_under_the_member(new, kept),
        *_data(old, new),
        *slurm_rules.refusals(old, new),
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
            why = " (with no VIP it is the control plane's own address)"
            yield _cannot(edit.key, was, now, why if edit.key == "cluster.endpoint" else "")


def _shrunk(new: Plan, kept: _Pairs) -> Iterator[str]:
    found = defaultdict(list)
    for was, node in kept:
        sizes = [("disk", was.disk_gib, node.disk_gib)]
        had = {disk.name: disk.size_gib for disk in was.disks}
        sizes += [(f"disks.{disk.name}.size", had.get(disk.name, 0), disk.size_gib) for disk in node.disks]
        for key, before, after in sizes:
            if after < before:
                found[new.key(node, key), before, after].append(node.name)
    for (key, before, after), names in found.items():
        yield (
            f"{key}: {after}Gi is smaller than the {before}Gi of {some(names)}, and a disk cannot shrink; "
            f"keep {before}Gi, or rebuild each node by raising its generation"
        )


def _under_the_member(new: Plan, kept: _Pairs) -> Iterator[str]:
    """A mount that comes or goes there would hide or take away what makes the machine a member."""
    found = defaultdict(list)
    for was, node in kept if new.distribution_spec.clustered else ():
        before, after = ({(disk.name, disk.mount) for disk in each.disks if disk.mount} for each in (was, node))
        for name, mount in sorted(before ^ after):
            if any(f"{mount}/".startswith(f"{own}/") or own.startswith(f"{mount}/") for own in _OWN_FOLDERS):
                found[new.key(node, f"disks.{name}.mount"), mount].append(node.name)
    for (key, mount), names in found.items():
        yield (
            f"{key}: {mount} holds the running data of {some(names)}, so a disk cannot come or go there in place; "
            "raise the pool's or the node's generation in the same edit"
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
                    "(a renamed node or pool is a removal and an addition); "
                    "pick a free one, or remove the old node in an earlier `pulumi up`"
                )


def _dropped_hosts(old: Plan, new: Plan) -> Iterator[str]:
    if new.libvirt:
        for host in sorted({str(node.host) for node in old.nodes} - set(new.libvirt.hosts)):
            names = some([node.name for node in old.nodes if node.host == host])
            yield (
                f"libvirt.hosts: {host} is gone, and {names} cannot be removed without its URI; "
                "keep it until they have left: move them with the pool's `hosts`, or give it up with lostHosts"
            )


def _data(old: Plan, new: Plan) -> Iterator[str]:
    """A node of a lost host needs the consent too: it comes back empty, and its disks may be on shared storage."""
    after = {node.name: node for node in new.nodes}
    doomed: dict[str, dict[str, tuple[Disk, ...]]] = defaultdict(dict)
    for was in old.nodes:
        node = after.get(was.name)
        if was.name not in new.rollout.allow_data_loss and (disks := was.disks_lost_to(node)):
            how = "kept" if node and node.birth == was.birth else "lost" if was.host in new.lost_hosts else "gone"
            doomed[how][was.name] = disks
    for how, nodes in doomed.items():
        names, lost = some(list(nodes), 20), some(sorted({disk.name for each in nodes.values() for disk in each}))
        problem = {
            "kept": f"the edit deletes data disks ({lost}) of {names}; move the data off",
            "lost": f"the data disks ({lost}) of {names} are given up with their host; see that you can do without",
            "gone": f"removing or rebuilding {names} deletes data disks ({lost}); move the data off",
        }[how]
        yield f"rollout.allowDataLoss: {problem}, then list each of these nodes under rollout.allowDataLoss"
