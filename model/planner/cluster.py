"""The cluster as a whole: its name, back end, versions, image and control planes."""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from kubewright.model.config.pools import MAX_NODES
from kubewright.model.config.problems import key_of, show
from kubewright.model.config.section import Section
from kubewright.model.config.settings import ImageConfig, Profile
from kubewright.model.config.values import DNS_LABEL
from kubewright.model.plan import Image
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.specs import BACKENDS, DISTRIBUTIONS, BackendSpec, Spec
from kubewright.model.versions import TALOS_KUBERNETES, dotted, minor
from kubewright.model.words import either

_PACKED = (".xz", ".gz", ".zst", ".bz2")
_MOVE_IN = (
    "To move in from an older cluster, build this one beside it, with the old authorities as kubewright:identity if "
    "its credentials should stay valid, and move the workloads over"
)
MAX_NAME = 32  # Cilium's limit for a cluster's name


def problems(draft: Draft) -> Iterator[str]:
    for check in (_name, _backend, _hosts, _talos, _kubernetes, _talos_pair, _size, _control_planes):
        yield from attempt(check, draft)
    for key, section in (*draft.levels.items(), *attempt(lambda: [("network", draft.config.network)])):
        yield from attempt(_not_taken, key, section, lambda: draft.backend, "on")
        yield from attempt(_not_taken, key, section, lambda: draft.distribution, "with the distribution")
    for key, section in draft.levels.items():
        yield from attempt(_image, draft, key, section)


def _not_taken(owner: str, section: Section, entry: Callable[[], Spec], where: str) -> Iterator[str]:
    """Keys that belong to other back ends, or to other distributions."""
    spec = entry()
    for name, field in type(section).model_fields.items():
        if (value := vars(section).get(name)) and not spec.takes(key := str(field.alias)):
            takers = spec.takers(key)
            if key in spec.refusals:
                problem = spec.refusals[key]
            elif len(takers) > 1:
                problem = f"is not available {where} {spec.name}; remove it, or use {either(takers)}"
            else:
                whose = f"is for {takers[0]}, and " if isinstance(spec, BackendSpec) else ""
                problem = f"{whose}has no effect {where} {spec.name}; remove it"
            yield f"{owner}.{key}: {show(value) + ' ' if isinstance(value, str | int) else ''}{problem}"


def _name(draft: Draft) -> Iterator[str]:
    if len(draft.name) > MAX_NAME or not re.fullmatch(DNS_LABEL, draft.name):
        whose = "" if draft.config.cluster.name else ", the stack's name,"
        yield (
            f"cluster.name: {show(draft.name)}{whose} cannot start a node's name; "
            f"set it to at most {MAX_NAME} lower-case letters, digits and inner hyphens"
        )


def _backend(draft: Draft) -> Iterator[str]:
    if not (given := draft.backends):
        yield f"{', '.join(BACKENDS)}: none is set; add exactly one, such as `kubewright:docker: {{}}`"
    elif len(given) > 1:
        yield f"{', '.join(given)}: a stack has one back end; keep exactly one of these"
    elif draft.backend.containers and draft.distribution.own_os:
        others = either(name for name, each in DISTRIBUTIONS.items() if each.kubernetes and not each.own_os)
        yield (
            f"cluster.distribution: {draft.distribution.name} does not run on the {draft.backend.name} back end; "
            f"use {others}, or {either(name for name, each in BACKENDS.items() if not each.containers)}"
        )


def _hosts(draft: Draft) -> Iterator[str]:
    if draft.backend.takes("hosts") and not draft.hosts:
        yield f"{draft.backend.name}.hosts: is empty; list at least one host"


def _talos(draft: Draft) -> Iterator[str]:
    if not draft.distribution.takes("talos"):
        return
    if not (talos := draft.config.cluster.talos):
        yield "cluster.talos.version: is missing; add it, such as 1.12.11"
    elif minor(talos.version) < (oldest := min(TALOS_KUBERNETES)):
        yield (
            f"cluster.talos.version: {talos.version} is not supported, because a node's address, VIP and name are set "
            f"with config documents that came with Talos {dotted(oldest)}; use {dotted(oldest)} or later. {_MOVE_IN}"
        )


def _kubernetes(draft: Draft) -> Iterator[str]:
    version, spec = draft.config.cluster.kubernetes_version, draft.distribution
    if spec.kubernetes and not version:
        yield "cluster.kubernetesVersion: is missing; add it, such as 1.34.3"
    elif spec.oldest_kubernetes and version and minor(version) < spec.oldest_kubernetes:
        oldest = dotted(spec.oldest_kubernetes)
        yield (
            f"cluster.kubernetesVersion: {version} is not supported with {spec.title}, because upgrades use "
            f"a phase of `kubeadm upgrade node` that came with {oldest}; use {oldest} or later. {_MOVE_IN}"
        )
    elif spec.kubernetes and version and minor(version)[0] != 1:
        yield f"cluster.kubernetesVersion: {version} is not a release of Kubernetes 1; write it like 1.34.3"


def _talos_pair(draft: Draft) -> Iterator[str]:
    version, talos = draft.config.cluster.kubernetes_version, draft.config.cluster.talos
    if draft.distribution.takes("talos") and version and talos and minor(talos.version) in TALOS_KUBERNETES:
        oldest, newest = TALOS_KUBERNETES[minor(talos.version)]
        if not oldest <= minor(version) <= newest:
            yield (
                f"cluster.kubernetesVersion: {version} is not supported by Talos {talos.version}; "
                f"use Kubernetes {dotted(oldest)} to {dotted(newest)}, or change cluster.talos.version"
            )


def _image(draft: Draft, owner: str, section: Profile) -> Iterator[str]:
    key = f"{owner}.image"
    if not (image := section.image) or not draft.backend.takes("image"):
        return
    if bool(image.url) == bool(image.path):
        yield f"{key}: has {'both url and' if image.url else 'neither url nor'} path; give one of the two"
    elif image.path and "://" in image.path:
        yield f"{key}.path: {show(image.path)} is a URL; put it under {key}.url"
    elif _source(image).endswith((".zip", ".iso", *(() if draft.backend.unpacks_images else _PACKED))):
        key += ".url" if image.url else ".path"
        yield f"{key}: {show(_source(image))} is not a plain disk; use an uncompressed qcow2 or raw image"
    elif image.url and image.url.startswith("http:") and not image.sha256:
        yield f"{key}.sha256: is missing, and nothing else protects an http:// download; add the checksum"


def _size(draft: Draft) -> Iterator[str]:
    if (total := sum(pool.size for pool in draft.config.pools.values())) > MAX_NODES:
        yield f"pools: {total} nodes are more than the limit of {MAX_NODES}; lower the counts"
    elif not draft.distribution.clustered and not draft.count("worker") + draft.count("control-plane"):
        yield "pools: there is no node; add a pool with a count of 1 or more"


def _control_planes(draft: Draft) -> Iterator[str]:
    if not draft.distribution.kubernetes:
        return
    pools = {name: pool for name, pool in draft.config.pools.items() if pool.role == "control-plane"}
    count = draft.count("control-plane")
    keys = {name: "nodes" if pool.count is None else "count" for name, pool in pools.items()}
    key = ", ".join(key_of(["pools", name, keys[name]]) for name in pools) or "pools"
    if not count:
        yield f"{key}: 0 control planes cannot run a cluster; have 1, 3 or 5 nodes with the role control-plane"
    # An even number that comes from `absent` only warns: that is how a dead member of three leaves.
    elif count % 2 == 0 and count == sum(pool.size for pool in pools.values()):
        yield (
            f"{key}: {count} control planes are an even number, which survives no more failures than {count - 1}; "
            f"use an odd number, {count - 1} or {count + 1}"
        )
    if count > 1 and not draft.config.network.vip and not draft.config.cluster.endpoint:
        yield (
            f"network.vip: is missing, and {count} control planes need one address to share; "
            "set it to a free address in the subnet, or set cluster.endpoint to your own load balancer"
        )


def _source(image: ImageConfig) -> str:
    return urlsplit(image.url).path if image.url else str(image.path)


def image(given: ImageConfig) -> Image:
    stem = given.sha256 or hashlib.sha256(str(given.url or given.path).encode()).hexdigest()
    name = f"kubewright-{stem[:16]}.{'raw' if '.raw' in PurePosixPath(_source(given)).suffixes else 'qcow2'}"
    return Image(name=name, url=given.url, path=given.path, sha256=given.sha256, preinstalled=given.preinstalled)
