"""Edits of patches that come too late for a running cluster, as Talos reads those settings once."""

from collections.abc import Iterator
from typing import Any

from kubewright.model.compare import KeyPath, same
from kubewright.model.plan import Node, Plan
from kubewright.model.talos_patches.forms import blind
from kubewright.model.talos_patches.owned import user_volumes
from kubewright.model.talos_patches.reading import DELETE, Patch, dotted, entries, items, keys, patches_of, said
from kubewright.model.words import ANEW

_CREATED_ONCE = "Talos creates objects and never changes or deletes one, so those that exist will not change"
# What goes into Talos's own manifests. Their images are left out, as the rollout follows those.
_BUILT_IN = ("cluster.proxy.mode", "cluster.proxy.extraArgs", "cluster.network.cni.flannel")
_SWITCHES = ("cluster.proxy.disabled", "cluster.coreDNS.disabled")


class _Edit:
    def __init__(self, old: Plan, was: Node, new: Plan, node: Node) -> None:
        self.node, self.kept = node, was.birth == node.birth
        self.before, self.after = patches_of(old, was), patches_of(new, node)
        self.cni = new.network.cni
        self._list = new.key(node, "talos.patches")

    def changed(self, path: KeyPath) -> bool:
        return self.blindly(path) or not same(_values(self.before, path), _values(self.after, path))

    def blindly(self, path: KeyPath) -> bool:
        """Whether the operations differ that edit its entries."""
        before, after = ([it.body for it in each if path in blind(it.body)] for each in (self.before, self.after))
        return not same(before, after)

    def key(self, *paths: KeyPath) -> str:
        """The patch that has the last word, or the list that one was taken from."""
        now = [it.where(path) for path in paths for it, _ in said(self.after, path)]
        earlier = [it.key for path in paths for it, _ in said(self.before, path)]
        return now[-1] if now else earlier[-1].rpartition("[")[0] if earlier else self._list


def _values(patches: list[Patch], path: KeyPath) -> list[Any]:
    return [value for _, value in said(patches, path) if value is not DELETE]


def _edits(old: Plan, new: Plan) -> Iterator[_Edit]:
    before = {node.name: node for node in old.nodes}
    for node in new.nodes:
        if (was := before.get(node.name)) and was.talos and node.talos and was.talos.patches != node.talos.patches:
            yield _Edit(old, was, new, node)


def refusals(old: Plan, new: Plan) -> Iterator[str]:
    domain = dotted("cluster.network.dnsDomain")
    for edit in _edits(old, new):
        if not same(*(_values(each, domain) or ["cluster.local"] for each in (edit.before, edit.after))):
            yield f"{edit.key(domain)}: cluster.network.dnsDomain cannot change once the cluster exists; {ANEW}"
        volumes: dict[str, list[KeyPath]] = {
            name: [("machine", "systemDiskEncryption", name.lower()), ("VolumeConfig", name, "encryption")]
            for name in ("STATE", "EPHEMERAL")
        }
        volumes |= {name: [("UserVolumeConfig", name, "encryption")] for name in user_volumes(edit.node)}
        for name, paths in volumes.items() if edit.kept else ():
            was, now = (any(_values(each, path) for path in paths) for each in (edit.before, edit.after))
            if was != now:
                yield (
                    f"{edit.key(*paths)}: Talos cannot turn encryption on or off for {name} once it is formatted, and "
                    "would fail to mount it; patch one node at a time, and raise its generation in the same edit"
                )


def warnings(old: Plan, new: Plan) -> Iterator[str]:
    for edit in _edits(old, new):
        for path in _created(edit) if edit.node.is_control_plane else ():
            yield f"{edit.key(path)}: {'.'.join(path)} is edited, but {_CREATED_ONCE}; do that with kubectl"
        for name in {"EPHEMERAL", *keys(edit.before, ("VolumeConfig",))} if edit.kept else ():
            if edit.changed(path := ("VolumeConfig", name, "provisioning")):
                yield (
                    f"{edit.key(path)}: Talos never shrinks or moves the volume {name}, so that is for new machines "
                    "only; raise a node's generation to rebuild it"
                )


def _created(edit: _Edit) -> Iterator[KeyPath]:
    """Where objects that exist are changed or taken away. Talos does create those that are added."""
    inline = dotted("cluster.inlineManifests")
    now = [manifest for _, manifest in entries(edit.after, inline)]
    if edit.blindly(inline) or any(not any(same(was, it) for it in now) for _, was in entries(edit.before, inline)):
        yield inline
    for path in map(dotted, ("cluster.extraManifests", "cluster.network.cni.urls")):
        before, after = ([url for it in _values(each, path) for url in items(it)] for each in (edit.before, edit.after))
        if edit.blindly(path) or any(not any(same(was, url) for url in after) for was in before):
            yield path
    yield from filter(edit.changed, map(dotted, _BUILT_IN))
    for path in map(dotted, _SWITCHES):
        if edit.changed(path) and _values(edit.after, path) == [True]:
            yield path
    path = dotted("cluster.network.cni.name")
    if edit.changed(path) and _values(edit.before, path) not in ([], ["none"], [edit.cni]):
        yield path
