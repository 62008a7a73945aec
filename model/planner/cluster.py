"""The cluster as a whole: its name, back end, versions, image and control planes."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from kubewright.model.config.cluster import MAX_NODES, ImageConfig
from kubewright.model.config.problems import key_of, show
from kubewright.model.config.values import DNS_LABEL
from kubewright.model.plan import Image, Libvirt, Proxmox
from kubewright.model.planner.draft import Draft, attempt
from kubewright.model.versions import OLDEST_KUBEADM, TALOS_KUBERNETES, dotted, minor

_PACKED = (".xz", ".gz", ".zst", ".bz2")  # Proxmox imports none of these
MAX_NAME = 32  # Cilium's limit for a cluster's name


def problems(draft: Draft) -> Iterator[str]:
    checks = (_name, _backend, _hosts, _talos, _not_for_talos, _kubernetes, _talos_pair, _image, _size, _control_planes)
    for check in checks:
        yield from attempt(check, draft)


def _name(draft: Draft) -> Iterator[str]:
    if len(draft.name) > MAX_NAME or not re.fullmatch(DNS_LABEL, draft.name):
        whose = "" if draft.config.cluster.name else ", the stack's name,"
        yield (
            f"cluster.name: {show(draft.name)}{whose} cannot start a node's name; "
            f"set it to at most {MAX_NAME} lower-case letters, digits and inner hyphens"
        )


def _backend(draft: Draft) -> Iterator[str]:
    given = [name for name in ("proxmox", "libvirt", "docker") if draft.config.has(name)]
    if not given:
        yield "proxmox, libvirt, docker: none is set; add exactly one, such as `kubewright:docker: {}`"
    elif len(given) > 1:
        yield f"{', '.join(given)}: a stack has one back end; keep exactly one of these"
    elif draft.backend == "docker" and draft.distribution == "talos":
        yield "cluster.distribution: talos does not run on the docker back end; use kubeadm, or proxmox or libvirt"


def _hosts(draft: Draft) -> Iterator[str]:
    if draft.backend != "docker" and not draft.hosts:
        yield f"{draft.backend}.hosts: is empty; list at least one host"
    if (proxmox := draft.config.proxmox) and proxmox.insecure and proxmox.ca_file:
        yield "proxmox.insecure: true would leave caFile unused; remove one of the two"


def _talos(draft: Draft) -> Iterator[str]:
    talos = draft.config.cluster.talos
    if draft.distribution != "talos":
        if talos:
            yield f"cluster.talos: has no effect with the distribution {draft.distribution}; remove it"
    elif not talos:
        yield "cluster.talos.version: is missing; add it, such as 1.12.11"
    elif minor(talos.version) not in TALOS_KUBERNETES:
        span = f"{dotted(min(TALOS_KUBERNETES))} to {dotted(max(TALOS_KUBERNETES))}"
        yield f"cluster.talos.version: {talos.version} is not supported; use Talos {span}"


def _not_for_talos(draft: Draft) -> Iterator[str]:
    if draft.distribution == "talos" and draft.config.cluster.ssh_keys:
        yield "cluster.sshKeys: Talos has no SSH; remove the keys and use talosctl"
    if draft.distribution == "talos" and draft.config.cluster.cloud_init:
        yield "cluster.cloudInit: Talos does not run cloud-init; use cluster.talos.patches"


def _kubernetes(draft: Draft) -> Iterator[str]:
    version = draft.config.cluster.kubernetes_version
    if draft.distribution != "none" and not version:
        yield "cluster.kubernetesVersion: is missing; add it, such as 1.34.3"
    elif draft.distribution == "kubeadm" and version and not OLDEST_KUBEADM <= minor(version) < (2, 0):
        oldest = dotted(OLDEST_KUBEADM)
        yield f"cluster.kubernetesVersion: {version} is not supported with kubeadm; use {oldest} or a later 1.x"


def _talos_pair(draft: Draft) -> Iterator[str]:
    version, talos = draft.config.cluster.kubernetes_version, draft.config.cluster.talos
    if draft.distribution == "talos" and version and talos and minor(talos.version) in TALOS_KUBERNETES:
        oldest, newest = TALOS_KUBERNETES[minor(talos.version)]
        if not oldest <= minor(version) <= newest:
            yield (
                f"cluster.kubernetesVersion: {version} is not supported by Talos {talos.version}; "
                f"use Kubernetes {dotted(oldest)} to {dotted(newest)}, or change cluster.talos.version"
            )


def _image(draft: Draft) -> Iterator[str]:
    image = draft.config.cluster.image
    if not image:
        if draft.backend != "docker" and draft.distribution != "talos":
            yield "cluster.image: is missing; give the url and sha256, or the path, of a cloud image for the VMs"
    elif draft.config.backend == "docker":
        yield "cluster.image: has no effect on docker, whose nodes run the node image from set-up; remove it"
    elif bool(image.url) == bool(image.path):
        yield f"cluster.image: has {'both url and' if image.url else 'neither url nor'} path; give one of the two"
    elif image.path and "://" in image.path:
        yield f"cluster.image.path: {show(image.path)} is a URL; put it under cluster.image.url"
    elif _source(image).endswith((".zip", ".iso", *(_PACKED if draft.backend == "proxmox" else ()))):
        key = "url" if image.url else "path"
        yield f"cluster.image.{key}: {show(_source(image))} is not a plain disk; use an uncompressed qcow2 or raw image"
    elif image.url and image.url.startswith("http:") and not image.sha256:
        yield "cluster.image.sha256: is missing, and nothing else protects an http:// download; add the checksum"


def _size(draft: Draft) -> Iterator[str]:
    if (total := sum(pool.count for pool in draft.config.pools.values())) > MAX_NODES:
        yield f"pools: {total} nodes are more than the limit of {MAX_NODES}; lower the counts"
    elif draft.distribution == "none" and not draft.count("worker") + draft.count("control-plane"):
        yield "pools: there is no node; add a pool with a count of 1 or more"


def _control_planes(draft: Draft) -> Iterator[str]:
    if draft.distribution == "none":
        return
    pools = {name: pool for name, pool in draft.config.pools.items() if pool.role == "control-plane"}
    key = ", ".join(key_of(["pools", name, "count"]) for name in pools) or "pools"
    count = draft.count("control-plane")
    if not count:
        yield f"{key}: 0 control planes cannot run a cluster; have 1, 3 or 5 nodes with the role control-plane"
    # An even number that comes from `absent` only warns: that is how a dead member of three leaves.
    elif count % 2 == 0 and count == sum(pool.count for pool in pools.values()):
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


def proxmox(draft: Draft) -> Proxmox | None:
    if not (given := draft.config.proxmox):
        return None
    return Proxmox(
        endpoint=given.endpoint,
        insecure=given.insecure,
        ca_file=given.ca_file,
        image_datastore=given.image_datastore,
        parallel_creates=given.parallel_creates,
        cpu_type=given.vm.cpu_type,
        machine=given.vm.machine,
        bios=given.vm.bios,
        tags=tuple(sorted({tag.lower() for tag in given.vm.tags})),  # as Proxmox returns them
        startup_order=given.vm.startup_order,
    )


def libvirt(draft: Draft) -> Libvirt | None:
    if not (given := draft.config.libvirt):
        return None
    return Libvirt(hosts=dict(sorted(given.hosts.items())), pool=given.pool, virtualization=given.virtualization)


def region(draft: Draft) -> str:
    return (draft.config.proxmox and draft.config.proxmox.region) or draft.name
