"""What a node's patches come to, and which of its programs each part concerns."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

Document = dict[str, Any]

CLUSTER, KUBELET, PROXY = "ClusterConfiguration", "KubeletConfiguration", "KubeProxyConfiguration"
REGISTRATIONS = ("InitConfiguration", "JoinConfiguration")  # no node is special, so the two mean the same
VERSIONS = {
    **dict.fromkeys((CLUSTER, *REGISTRATIONS), "kubeadm.k8s.io/v1beta4"),
    KUBELET: "kubelet.config.k8s.io/v1beta1",
    PROXY: "kubeproxy.config.k8s.io/v1alpha1",
}
FLAGS = ("extraArgs", "kubeletExtraArgs")
NAMED_LISTS = (*FLAGS, "extraVolumes", "extraEnvs")
COMPONENTS = ("apiServer", "controllerManager", "scheduler")
DISRUPTIVE = ("kubelet", "control plane", "etcd")


def merged(below: Mapping[str, Any], patch: Mapping[str, Any]) -> Document:
    """A JSON merge patch, but for the named lists: there an entry replaces only those of its name."""
    result = dict(below)
    for key, value in patch.items():
        was = result.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping):
            result[key] = merged(was if isinstance(was, Mapping) else {}, value)
        elif key in NAMED_LISTS and isinstance(value, list):
            names = {entry["name"] for entry in value}
            result[key] = [*(entry for entry in was or () if entry["name"] not in names), *value]
        else:
            result[key] = value
    return result


def of_kind(patches: Iterable[Mapping[str, Any]], *kinds: str) -> Document:
    """These patches as one. It holds no null, so it cannot take away what Kubewright sets."""
    result: Document = {}
    for patch in patches:
        if patch["kind"] in kinds:
            result = merged(result, patch)
    return {key: value for key, value in result.items() if key not in ("kind", "apiVersion")}


def kubelet_flags(patches: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    given = of_kind(patches, *REGISTRATIONS).get("nodeRegistration", {}).get("kubeletExtraArgs", ())
    return {entry["name"]: entry["value"] for entry in given}


def parts(patches: Iterable[Mapping[str, Any]], files: Mapping[str, str]) -> dict[str, Any]:
    """By what must restart when it changes. A part that the user has left alone is absent."""
    patches = list(patches)
    cluster = of_kind(patches, CLUSTER)
    kubelet = {"config": of_kind(patches, KUBELET), "flags": kubelet_flags(patches)}
    named = {path: text for path, text in files.items() if path in json.dumps(kubelet)}
    etcd = cluster.pop("etcd", None)
    found = {
        "kubelet": any(kubelet.values()) and kubelet | {"files": named},
        # Every file, since one may name another.
        "control plane": cluster and cluster | {"files": dict(files)},
        "etcd": etcd,
        "kube-proxy": of_kind(patches, PROXY),
        "files": dict(files),
    }
    return {name: part for name, part in found.items() if part}
