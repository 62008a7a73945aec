"""kubeconfig and talosconfig, built from the identity and never read from a node."""

import base64

import yaml

from kubewright.model.plan import Plan


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


def kubeconfig(plan: Plan, authority: str, certificate: str, key: str, *, server: str | None = None) -> str:
    admin = f"admin@{plan.name}"
    cluster = {"server": server or plan.endpoint, "certificate-authority-data": _encoded(authority)}
    user = {"client-certificate-data": _encoded(certificate), "client-key-data": _encoded(key)}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": plan.name, "cluster": cluster}],
            "users": [{"name": admin, "user": user}],
            "contexts": [{"name": admin, "context": {"cluster": plan.name, "user": admin}}],
            "current-context": admin,
        }
    )


def talosconfig(plan: Plan, authority: str, certificate: str, key: str) -> str:
    # Never the VIP: it lives on etcd, so it is gone just when talosctl is needed most.
    context = {
        "endpoints": [node.address for node in plan.control_planes],
        "nodes": [plan.control_planes[0].address],
        "ca": _encoded(authority),
        "crt": _encoded(certificate),
        "key": _encoded(key),
    }
    return yaml.safe_dump({"context": plan.name, "contexts": {plan.name: context}})
