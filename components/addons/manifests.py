"""Sets of plain objects, as releases of one chart that prints its values.

CRDs and Namespaces stay outside the release. They have to be there before Helm reads the rest, they must outlive it,
and Helm keeps a release in one Secret, which a few large CRDs would burst.
"""

import json
import re
import time
from collections.abc import Mapping

from pulumi import Input, Output

from kubewright.components.addons import sources
from kubewright.components.addons.api import Api
from kubewright.components.addons.sources import Source
from kubewright.model.addons.values import Values
from kubewright.model.errors import ConfigError, KubewrightError
from kubewright.model.plan.addons import Manifests
from kubewright.model.planner.manifests import digest
from kubewright.operations.clients.https import Refused, Unavailable

_TEMPLATE = "{{ range .Values.objects }}\n---\n{{ . }}\n{{ end }}\n"
_PLURALS = {"Namespace": "namespaces", "CustomResourceDefinition": "customresourcedefinitions"}


def source(manifests: Manifests) -> Source:
    folder = sources.GENERATED / "manifests"
    try:
        sources.write_chart(folder, "manifests", {"templates/objects.yaml": _TEMPLATE})
    except OSError as error:
        raise ConfigError([f"addons.manifests: {folder} cannot be written ({error.strerror}); allow it"]) from None
    # An edited definition must update the release, whose hook applies it.
    return Source(f"./{folder}", digest=digest([manifests.body(name) for name in manifests.definitions]))


def _text(body: Values) -> str:
    """As text, since the SDK drops nulls and rounds large numbers.

    Helm reads it as YAML, which forbids some raw characters and JSON's surrogate pairs, and it deletes `<no value>`.
    """
    return re.sub("[<\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(body, ensure_ascii=False))


def values(manifests: Manifests, secret_inline: bool) -> Values:
    texts: dict[str, Input[str]] = {}
    for name in manifests.members:
        secret = name.startswith("Secret ") or (secret_inline and name not in manifests.bodies.by_id)
        text = _text(manifests.body(name))
        texts[name] = Output.secret(text) if secret else text
    return {"objects": texts}


def _group_path(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _find(api: Api, path: str) -> Values:
    try:
        return api.request("GET", path)
    except Refused as error:
        if error.status != 404:
            raise
        return {}


def define(api: Api, sets: Mapping[str, Manifests], timeout: float) -> None:
    """Applies the CRDs and Namespaces, and waits until the API serves the new kinds."""
    for owner, manifests in sets.items():
        served = set()
        for name in manifests.definitions:
            body = manifests.body(name)
            path = f"{_group_path(body['apiVersion'])}/{_PLURALS[body['kind']]}/{body['metadata']['name']}"
            if manifests.install_only and _find(api, path):
                continue
            try:
                spec = api.request("PATCH", f"{path}?force=true&fieldManager=kubewright-{owner}", body)["spec"]
            except (Refused, Unavailable) as error:
                raise KubewrightError(f"addons.manifests.{owner}: {name} was not applied: {error}") from None
            versions = (each["name"] for each in spec.get("versions", ()) if each["served"])
            served |= {(f"{spec['group']}/{version}", spec["names"]["kind"]) for version in versions}
        _wait_for_kinds(api, owner, served, timeout)


def wait_for_kinds(api: Api, name: str, manifests: Manifests, timeout: float) -> None:
    """An operator that is still starting may be about to register one. Helm would fail at once."""
    bodies = map(manifests.body, manifests.members)
    _wait_for_kinds(api, name, {(each["apiVersion"], each["kind"]) for each in bodies}, timeout)


def _wait_for_kinds(api: Api, name: str, kinds: set[tuple[str, str]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for version, kind in sorted(kinds):
        while not _serves(api, version, kind):
            problem = f"addons.manifests.{name}: the cluster has no kind {kind} in {version}"
            if "." not in version:  # no CRD can have such a group
                raise KubewrightError(f"{problem}; correct its `apiVersion` or `kind`")
            if time.monotonic() > deadline:
                raise KubewrightError(
                    f"{problem} after {timeout:g} s. Add its CRD, at this stage or the one before, then run "
                    "`pulumi up` again; rollout.timeout sets the wait"
                )
            time.sleep(1)


def _serves(api: Api, version: str, kind: str) -> bool:
    try:
        return any(each["kind"] == kind for each in _find(api, _group_path(version)).get("resources", ()))
    except Unavailable:
        if "." not in version:
            raise
        return False  # an aggregated API that is still starting
