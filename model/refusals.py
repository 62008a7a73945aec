"""Changes that `up` cannot make safely to a running cluster, each with the way forward."""

from collections import defaultdict
from collections.abc import Iterator

from kubewright.model import addon_rules, birth, rules, unused_rules
from kubewright.model.effects import differences
from kubewright.model.plan import Node, Plan
from kubewright.model.versions import dotted, minor, order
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
        *(list(_versions(kept)) or _behind_the_held(new)),
        *_skew(new),
        *_reuse(old, new),
        *_lost_hosts(old, new),
        *([] if fixed else _rebuilds(old, new, kept, rebuilt)),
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


def _versions(kept: _Pairs) -> Iterator[str]:
    found = defaultdict(list)
    for was, node in kept:
        if was.kubernetes_version and node.kubernetes_version:
            found["cluster.kubernetesVersion", was.kubernetes_version, node.kubernetes_version].append(node.name)
        if was.talos and node.talos:
            found["cluster.talos.version", was.talos.version, node.talos.version].append(node.name)
    for (key, before, after), names in found.items():
        following = (minor(before)[0], minor(before)[1] + 1)
        if order(after) < order(before):
            yield f"{key}: {after} would downgrade {some(names)} from {before}; keep {before} or a later version"
        elif minor(after) > following:
            step = dotted(following)
            yield f"{key}: {after} skips a minor version from {before} on {some(names)}; go to {step} first"


def _behind_the_held(new: Plan) -> Iterator[str]:
    wanted = new.kubernetes_version or "0.0.0"
    newest = max((node.kubernetes_version or wanted for node in new.nodes), key=order)
    if order(wanted) < order(newest):
        yield f"cluster.kubernetesVersion: {wanted} would downgrade the cluster; keep {newest} or a later version"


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


def _rebuilds(old: Plan, new: Plan, kept: _Pairs, rebuilt: _Pairs) -> Iterator[str]:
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


def _data(old: Plan, new: Plan, kept: _Pairs) -> Iterator[str]:
    safe = {node.name for _, node in kept} | set(new.rollout.allow_data_loss)
    if doomed := [node for node in old.nodes if node.disks and node.name not in safe]:
        disks = some(sorted({disk.name for node in doomed for disk in node.disks}))
        yield (
            f"rollout.allowDataLoss: removing or rebuilding {some([node.name for node in doomed], 20)} deletes data "
            f"disks ({disks}); move the data off, then list each of these nodes under rollout.allowDataLoss"
        )
