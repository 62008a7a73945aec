"""Turns the resources of a backed-up state into those that a restore or an adoption starts from."""

import json
from collections.abc import Collection, Iterable

from kubewright.model.history import (
    STEP_COMMAND,
    Resource,
    StoredCluster,
    own_resources,
    plain,
    stored_clusters,
    verb_of,
)
from kubewright.model.run import Run


def _only(resources: Iterable[Resource], urns: Collection[str]) -> list[Resource]:
    """Pulumi refuses a state that refers to a resource which it lacks."""

    def pruned(resource: Resource) -> Resource:
        dependencies = [urn for urn in resource.get("dependencies") or [] if urn in urns]
        by_property = {
            name: [urn for urn in each or [] if urn in urns]
            for name, each in (resource.get("propertyDependencies") or {}).items()
        }
        resource = resource | {"dependencies": dependencies, "propertyDependencies": by_property}
        if replace_with := resource.get("replaceWith"):
            resource["replaceWith"] = [urn for urn in replace_with if urn in urns]
        if resource.get("deletedWith") not in urns:
            resource.pop("deletedWith", None)
        return resource

    return [pruned(resource) for resource in resources if resource["urn"] in urns and not resource.get("delete")]


def _with_run(resource: Resource, run: Run) -> Resource:
    if verb_of(resource) != "intent":
        return resource
    text, old = run.model_dump_json(exclude_none=True), resource["inputs"]["stdin"]
    stdin = old | {"plaintext": json.dumps(text)} if isinstance(old, dict) else text  # a secret stays one
    return resource | {side: resource[side] | {"stdin": stdin} for side in ("inputs", "outputs")}


def identity_only(resources: list[Resource], cluster: StoredCluster, run: Run) -> list[Resource]:
    """Every key and certificate but another cluster's, and `run` as the last one that began."""
    urns = {each["urn"] for each in resources if each["type"].startswith("tls:") or verb_of(each) == "intent"}
    urns -= {
        each["urn"] for other in stored_clusters(resources) if other.urn != cluster.urn for each in other.resources
    }
    for resource in reversed(resources):  # parents and providers come before what needs them
        if resource["urn"] in urns:
            urns |= {resource.get("parent"), resource.get("provider", "").rpartition("::")[0]}
    kept = [each | {"outputs": {}} if each["type"] == "pulumi:pulumi:Stack" else each for each in resources]
    return [_with_run(resource, run) for resource in _only(kept, urns)]


def beside(standing: list[Resource], added: list[Resource]) -> list[Resource]:
    """What the stack has stays as it is. Its providers, which may have other ids by now, serve both."""
    ids = {each["urn"]: each.get("id") for each in standing}

    def served(resource: Resource) -> Resource:
        provider = resource.get("provider", "").rpartition("::")[0]
        return resource | {"provider": f"{provider}::{ids[provider]}"} if provider in ids else resource

    return [*standing, *(served(each) for each in added if each["urn"] not in ids)]


def is_guard(resource: Resource) -> bool:
    return bool(plain((resource.get("inputs") or {}).get("delete")) == STEP_COMMAND + "guard")


def without(resources: list[Resource], cluster: str, gone: Collection[str], run: Run) -> list[Resource]:
    """Less the resources with those URNs, and with `run` as the last one that the cluster with that URN began."""
    own = {each["urn"] for each in own_resources(resources, cluster)}
    kept = _only(resources, {each["urn"] for each in resources} - set(gone))
    return [_with_run(each, run) if each["urn"] in own else each for each in kept]


def unfinished(resources: list[Resource], cluster: str, run: Run, unknown: Collection[str]) -> list[Resource]:
    """As if `run`, of the cluster with that URN, had stopped before it made the guards and the `unknown` machines."""

    def stays(resource: Resource) -> bool:
        return not (
            is_guard(resource) or verb_of(resource) == "healthy" or resource["urn"].rpartition("::")[2] in unknown
        )

    gone = {each["urn"] for each in own_resources(resources, cluster) if not stays(each)}
    return without(resources, cluster, gone, run)
