"""Edits of load-balancer pools, BGP, values files and manifests."""

from pathlib import Path

from kubewright.operations.addons.render import render_addon
from tests.keys.declared import addons_of
from tests.keys.walk import Case

POOL = {"network.loadBalancers.a.ranges": ["192.0.2.200-192.0.2.220"]}
BGP = POOL | {
    "network.loadBalancers.a.announce": "bgp",
    "network.bgp": {"asn": 64513, "peers": [{"address": "192.0.2.1", "asn": 64512}]},
}
CHART = {"addons.charts.a": {"repo": "https://charts.example.org", "version": "1.0.0"}}
SETS = {
    f"addons.manifests.{name}.inline": f"{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}}}" for name in "ab"
}
FILES = {"values.yaml": "podLabels: {a: b}", "objects.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: c}}"}


def own_releases(job):
    """What the user's releases hold, and how each stage declares them."""
    plan = job.plan
    with addons_of(plan) as component:
        stages = [component.charts([], stage) for stage in ("network", "last")]
    declared = [[(it.inputs, it.opts.ignore_changes, it.after) for it in stage] for stage in stages]
    return declared, [render_addon(plan, name) for name in plan.addons.users()]


def _in_file(name):
    def write(_config):
        Path(name).write_text(FILES[name])
        return [name]

    return write


def _of_manifests(value):
    return Case(value, SETS, steers=own_releases)


CASES = {
    "network.loadBalancers.NAME.ranges": Case(["192.0.2.200-192.0.2.230"], POOL),
    "network.loadBalancers.NAME.announce": Case("none", POOL),
    "network.loadBalancers.NAME.selector": Case({"a": "b"}, POOL),
    "network.bgp.asn": Case(64514, BGP),
    "network.bgp.peers[].address": Case("192.0.2.2", BGP),
    "network.bgp.peers[].asn": Case(64511, BGP),
    **{
        f"addons.{key}.valuesFiles": Case(_in_file("values.yaml"), given)
        for key, given in {
            "cilium": {},
            "csi": {"addons.csi.storageClasses.a.storage": "tank"},
            "metricsServer": {"addons.metricsServer": {}},
            "volcano": {"addons.volcano": {}},
            "charts.NAME": CHART,
        }.items()
    },
    "addons.charts.NAME.stage": Case("network", CHART, steers=own_releases),
    "addons.manifests.NAME.files": _of_manifests(_in_file("objects.yaml")),
    "addons.manifests.NAME.inline": _of_manifests(FILES["objects.yaml"]),
    "addons.manifests.NAME.namespace": _of_manifests("other"),
    "addons.manifests.NAME.installOnly": _of_manifests(True),
    "addons.manifests.NAME.stage": _of_manifests("network"),
    "addons.manifests.NAME.dependsOn": _of_manifests(["b"]),
    "addons.manifests.NAME.privileged": Case(True, SETS | {"addons.manifests.a.namespace": "a"}, steers=own_releases),
}
