"""Sets of plain objects."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from kubewright.model.addons.objects import SYSTEM_NAMESPACES
from kubewright.model.config.addons import ManifestsConfig
from kubewright.model.config.kubernetes_yaml import Object, identify
from kubewright.model.plan.addons import DEFINITIONS, Bodies, Manifests
from kubewright.model.planner.draft import Draft


def _by_id(entries: tuple[list[Object], ...]) -> list[tuple[str, Object]]:
    return [(identify(each), each) for entry in entries for each in entry]


def problems(draft: Draft) -> Iterator[str]:
    owners: dict[str, str] = {}
    for name, given in draft.config.addons.manifests.items():
        key, empty = f"addons.manifests.{name}", Manifests(namespace=given.namespace)
        if name in draft.config.addons.charts:
            yield f"{key}: is also the name of a chart, and each becomes a Helm release; rename one of the two"
        if given.privileged and given.namespace in SYSTEM_NAMESPACES:
            yield f"{key}.privileged: has no effect on the namespace {given.namespace}; set `namespace`, or remove it"
        if not (objects := _by_id(given.files + given.inline)):
            yield f"{key}: has no object; give `files` or `inline`, or remove it"
        for each, _ in objects:
            # Sets may share these, as none of them deletes one.
            place = f"{name} {each}" if each.startswith(DEFINITIONS) else empty.place(each)
            if place in owners:
                where = "twice" if owners[place] == name else f"here and in addons.manifests.{owners[place]}"
                yield f"{key}: {each} is given {where}; keep one of the two"
            owners[place] = name


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def build(given: ManifestsConfig, placed: dict[str, Any]) -> Manifests:
    bodies = dict(_by_id(given.files))
    objects = {name: digest(body) for name, body in bodies.items()} | dict(_by_id(given.inline))
    return Manifests(
        namespace=given.namespace,
        install_only=given.install_only,
        objects=dict(sorted(objects.items())),
        bodies=Bodies(bodies),
        **placed,
    )
