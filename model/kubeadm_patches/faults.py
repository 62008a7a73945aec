"""What is wrong with one patch, as far as that shows without kubeadm."""

import re
from collections.abc import Iterator
from typing import Any

from kubewright.model.compare import is_sealed
from kubewright.model.config.problems import pick, show
from kubewright.model.kubeadm_patches.fields import FIELDS, KNOWN_UP_TO
from kubewright.model.kubeadm_patches.merging import (
    CLUSTER,
    COMPONENTS,
    FLAGS,
    NAMED_LISTS,
    REGISTRATIONS,
    VERSIONS,
    Document,
)
from kubewright.model.kubeadm_patches.owned import Owned, owned
from kubewright.model.kubeadm_patches.reading import KeyPath
from kubewright.model.versions import Minor

Fault = tuple[KeyPath, str]

_LISTS = ("extraArgs", "extraVolumes", "extraEnvs")
# The mappings that Kubewright itself reads, with the keys that each takes. Owned keys have been reported by then.
_SECTIONS: dict[KeyPath, tuple[str, ...]] = {
    **{(name,): _LISTS for name in COMPONENTS},
    ("etcd",): ("local",),
    ("etcd", "local"): ("extraArgs", "extraEnvs"),
    ("networking",): (),
}
_ENTRIES = {
    **dict.fromkeys(FLAGS, (("name", "value"), ())),
    "extraVolumes": (("name", "hostPath", "mountPath"), ("readOnly", "pathType")),
    "extraEnvs": (("name",), ("value", "valueFrom")),
}
_KEY_HOLDER = "/etc/kubernetes/pki"


def faults(patch: Document, version: Minor, has_provider_id: bool) -> list[Fault]:
    kind = patch.get("kind")
    if not isinstance(kind, str) or kind not in VERSIONS:
        problem = "is missing" if kind is None else f"cannot be {show(kind)}"
        return [(("kind",), f"{problem}; {pick(str(kind or ''), list(VERSIONS), '')}")]
    if patch.get("apiVersion", VERSIONS[kind]) != VERSIONS[kind]:
        return [(("apiVersion",), f"is not {VERSIONS[kind]}; write the patch for that version, and leave this out")]
    if malformed := list(_lists(patch, ())):
        return malformed
    taken = [
        (rule.path, f"is Kubewright's to set; {rule.fix}")
        for rule in owned(kind, has_provider_id)
        if not all(_passes(rule, value) for value in _at(patch, rule.path))
    ]
    found = [*taken, *_keys(patch, kind, version)]
    # One fault for each place: the first, which is the most exact.
    return [each for n, each in enumerate(found) if not any(_overlap(each[0], path) for path, _ in found[:n])]


def _passes(rule: Owned, value: Any) -> bool:
    """An encrypted value that may be an allowed one passes until Pulumi has decrypted it."""
    return rule.allows is not None and (is_sealed(value) or rule.allows(str(value)))


def _overlap(one: KeyPath, other: KeyPath) -> bool:
    return one[: len(other)] == other[: len(one)]


def _at(value: Any, path: KeyPath) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _at(value[path[0]], path[1:])
    elif isinstance(value, list):
        yield from (each.get("value") for each in value if isinstance(each, dict) and each.get("name") == path[0])


def _keys(patch: Document, kind: str, version: Minor) -> Iterator[Fault]:
    body = {key: value for key, value in patch.items() if key not in ("kind", "apiVersion")}
    if kind in REGISTRATIONS:
        problem = "cannot be patched; of this kind only nodeRegistration.kubeletExtraArgs can"
        inner = body.pop("nodeRegistration", None) or {}
        yield from (((key,), problem) for key in body)
        if not isinstance(inner, dict):
            yield ("nodeRegistration",), "is not a mapping; write kubeletExtraArgs under it"
            return
        yield from ((("nodeRegistration", key), problem) for key in inner if key != "kubeletExtraArgs")
        return
    for key in body:
        # A new ClusterConfiguration field might not be one that a running cluster can follow.
        if key not in FIELDS[kind] and (version <= KNOWN_UP_TO or kind == CLUSTER):
            yield (key,), f"is no field of {kind}; {pick(key, FIELDS[kind], 'remove it')}"
    for path, known in _SECTIONS.items() if kind == CLUSTER else ():
        for section in _at(body, path):
            if isinstance(section, dict):
                unknown = (key for key in section if key not in known)
                yield from (((*path, key), f"is no field here; {pick(key, known, 'remove it')}") for key in unknown)
            elif section is not None:
                yield path, "is not a mapping; write keys under it"


def _lists(value: Document, above: KeyPath) -> Iterator[Fault]:
    for key, item in value.items():
        path = (*above, key)
        if key in NAMED_LISTS and item is not None:
            if isinstance(item, list) and all(isinstance(it, dict) and isinstance(it.get("name"), str) for it in item):
                yield from (((*path, it["name"]), problem) for it in item if (problem := _entry(key, it)))
            else:
                yield path, f"is not a list of entries that each have {', '.join(_ENTRIES[key][0])}; write it so"
        elif isinstance(item, dict):
            yield from _lists(item, path)


def _entry(key: str, entry: Document) -> str | None:
    required, optional = _ENTRIES[key]
    if stray := next((name for name in entry if name not in (*required, *optional)), None):
        return f"has the unknown key {show(stray)}; {pick(stray, (*required, *optional), '')}"
    if lacking := next((name for name in required if not isinstance(entry.get(name), str)), None):
        return f"has no text as its {lacking}; give one, in quotes"
    # Kubernetes reads `_` in a flag as `-`, which would get one past the list of those that are ours.
    if key in FLAGS and not re.fullmatch(r"[a-z0-9][a-z0-9-]*", entry["name"]):
        return "is not a flag's name; write it like oidc-client-id, with no leading dashes"
    if key == "kubeletExtraArgs" and not is_sealed(entry["value"]) and re.search(r"""[\s"'`$\\]""", entry["value"]):
        return "has a space, quote, `$` or backslash in its value; set it in the KubeletConfiguration"
    if key == "extraVolumes" and entry["mountPath"].rstrip("/") == _KEY_HOLDER:
        return f"would hide the keys in {_KEY_HOLDER}; mount it elsewhere"
    return None
