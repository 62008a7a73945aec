"""The CRDs that Cilium's operator registers when it runs, cut down to the top-level fields of their specs."""

import yaml

STRING, BOOLEAN = {"type": "string"}, {"type": "boolean"}
SELECTOR = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
BLOCK = {"type": "object", "properties": {"cidr": STRING | {"format": "cidr"}, "start": STRING, "stop": STRING}}


def definition(group, version, kind, plural, fields):
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


POOL = {
    "blocks": {"type": "array", "items": BLOCK},
    "allowFirstLastIPs": STRING | {"enum": ["Yes", "No"]},
    "disabled": BOOLEAN,
    "serviceSelector": SELECTOR,
}
POLICY = {
    "interfaces": {"type": "array", "items": STRING},
    "loadBalancerIPs": BOOLEAN,
    "externalIPs": BOOLEAN,
    "nodeSelector": SELECTOR,
    "serviceSelector": SELECTOR,
}
CRDS = yaml.safe_dump_all(
    [
        definition("cilium.io", "v2", "CiliumLoadBalancerIPPool", "ciliumloadbalancerippools", POOL),
        definition("cilium.io", "v2alpha1", "CiliumL2AnnouncementPolicy", "ciliuml2announcementpolicies", POLICY),
    ]
)
