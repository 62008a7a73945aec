"""A node's kubeadm patches and files."""

from collections.abc import Iterator

from kubewright.model.compare import same
from kubewright.model.config.kubeadm import KubeadmConfig
from kubewright.model.config.problems import key_of, show
from kubewright.model.config.settings import Profile
from kubewright.model.kubeadm_patches.faults import faults
from kubewright.model.kubeadm_patches.merging import CLUSTER, PROXY, Document, of_kind
from kubewright.model.kubeadm_patches.reading import Entry
from kubewright.model.plan.kubeadm import NodeKubeadm, PatchOrigin
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.versions import minor

_OF_CONTROL_PLANES = (CLUSTER, PROXY)


def problems(draft: Draft) -> Iterator[str]:
    found = [each for owner, section in draft.levels.items() for each in attempt(_faults, draft, owner, section)]
    yield from found
    if not found:
        yield from attempt(_reach, draft)


def _documents(owner: str, section: Profile) -> Iterator[tuple[Entry, Document, PatchOrigin]]:
    for place, entry in enumerate(section.kubeadm.patches if section.kubeadm else ()):
        key = f"{owner}.kubeadm.patches[{place}]"
        for number, document in enumerate(entry.documents):
            yield entry, document, PatchOrigin(key, show(entry.file), entry.lines[number] if entry.lines else {})


def _faults(draft: Draft, owner: str, section: Profile) -> Iterator[str]:
    version = draft.config.cluster.kubernetes_version
    if not (section.kubeadm and version and draft.distribution.takes("kubeadm")):
        return
    for _, document, origin in _documents(owner, section):
        for path, problem in faults(document, minor(version), draft.backend.topology):
            yield f"{origin.of(*path)}: {key_of(path)} {problem}"


def _reach(draft: Draft) -> Iterator[str]:
    """What only shows once the levels are merged."""
    if not (draft.config.cluster.kubernetes_version and draft.distribution.takes("kubeadm")):
        return
    given = [(group, group.settings.kubeadm or KubeadmConfig()) for group in draft.groups]
    for group, own in given:
        for path in own.files:
            if inner := next((other for other in own.files if other.startswith(f"{path}/")), None):
                owner = group.owner("kubeadm", "files", path)
                yield f"{owner}.kubeadm.files: {path} is also the folder of {inner}; remove one of the two"
    planes = [own.patches for group, own in given if draft.config.pools[group.pool].role == "control-plane"]
    proxies = [of_kind((each for entry in entries for each in entry.documents), PROXY) for entries in planes]
    for owner, section in draft.levels.items():
        for entry, document, origin in _documents(owner, section):
            kind, where = document["kind"], origin.of("kind")
            if kind in _OF_CONTROL_PLANES and planes and not any(entry in entries for entries in planes):
                yield f"{where}: {kind} reaches no control plane from here; move it to cluster.kubeadm.patches"
            elif kind == PROXY and owner != "cluster" and not all(same(proxies[0], each) for each in proxies):
                yield f"{where}: {kind} is one for the whole cluster; move it to cluster.kubeadm.patches"


def for_node(draft: Draft, given: KubeadmConfig | None, role: str) -> NodeKubeadm | None:
    if not given:
        return None
    written = [each for owner, section in draft.levels.items() for each in _documents(owner, section)]
    patches = [
        (document, origin)
        for wanted in given.patches
        for entry, document, origin in written
        if entry is wanted and (role == "control-plane" or document["kind"] not in _OF_CONTROL_PLANES)
    ]
    if not (patches or given.files):
        return None
    return NodeKubeadm(
        patches=tuple(document for document, _ in patches),
        files=dict(sorted(given.files.items())),
        origins=tuple(origin for _, origin in patches),
    )
