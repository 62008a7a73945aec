"""Our values under the real helm and the real charts."""

import os
import subprocess

import pytest
import yaml

from kubewright.model.addons import cilium, cilium_rules, csi, metrics_server, volcano
from kubewright.model.addons.values import lookup
from tests.addons import charts
from tests.addons.plans import TOKEN, node, plan
from tests.lab import tools
from tests.model import samples

EVERYTHING = {
    "network": {"pods": ["fd00:44::/56", "10.244.0.0/16"], "load_balancers": ["192.0.2.208/28"]},
    "addons": {"cilium": {"gateway_api": True, "values": {"routingMode": "native"}}},
}
KUBEADM = {"distribution": "kubeadm", "nodes": [node(1)]}


def helm(*args, stdin=None):
    done = subprocess.run(
        ["helm", *args], input=stdin, env=os.environ | tools.environment(), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def our_values(changes):
    built = plan(**changes)
    return cilium.values(built, built.addons.cilium)


def render(changes):
    flags = ["--namespace", "kube-system", "--kube-version", "1.34.3", "--values", "-"]
    return helm("template", "cilium", charts.need("cilium"), *flags, stdin=yaml.safe_dump(our_values(changes)))


def config(text):
    documents = filter(None, yaml.safe_load_all(text))
    return next(item["data"] for item in documents if item["metadata"]["name"] == "cilium-config")


def paths(values, prefix=""):
    for key, value in values.items():
        yield from paths(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


@pytest.mark.parametrize("changes", [{}, KUBEADM, EVERYTHING], ids=["talos", "kubeadm", "everything"])
def test_cilium_renders_twice_to_the_same_bytes(changes):
    text = render(changes)
    assert text == render(changes)
    assert "\nkind: Secret\n" not in text and "10.0.0.0/8" not in text
    assert ("SYS_MODULE" in text) == (changes is KUBEADM)


def test_our_settings_reach_the_agent():
    expected = {
        "kube-proxy-replacement": "true",
        "ipam": "kubernetes",
        "enable-ipv6": "true",
        "ipv6-native-routing-cidr": "fd00:44::/56",
        "enable-l2-announcements": "true",
        "enable-gateway-api": "true",
        "hubble-disable-tls": "false",
    }
    assert expected.items() <= config(render(EVERYTHING)).items()


def test_the_flags_that_extra_config_may_not_override_are_the_charts():
    user = {"routingMode": "native", "ipam": {"mode": "cluster-pool"}, "MTU": 1400}
    changes = EVERYTHING | {"addons": {"cilium": {"values": user}}}
    assert cilium_rules.FLAGS.keys() <= config(render(changes)).keys()
    defaults = paths(yaml.safe_load(helm("show", "values", charts.need("cilium"))))
    assert set(cilium_rules.FLAGS.values()) <= set(defaults)


def test_the_chart_knows_every_value_that_we_set():
    """Helm ignores a misspelt one."""
    defaults = set(paths(yaml.safe_load(helm("show", "values", charts.need("cilium")))))
    ours = our_values(EVERYTHING)
    assert lookup(ours, "hubble.tls.server.existingSecret")
    assert set(paths(ours)) - defaults == set()


@pytest.mark.parametrize(
    ("chart", "values"),
    [
        ("cilium", lambda built: cilium.values(built, built.addons.cilium)),
        ("proxmox-csi-plugin", lambda built: csi.values(built.proxmox, built.addons.csi, TOKEN, None)),
        ("metrics-server", lambda built: metrics_server.values(built.addons.metrics_server, None)),
        ("volcano", lambda built: volcano.values(built.addons.volcano, "")),
    ],
)
def test_every_deployment_finds_a_node_when_all_workers_are_tainted(chart, values):
    edits = {"pools.work.taints": "gpu:NoSchedule", "addons.cilium.values.hubble.ui.enabled": True}
    ours = yaml.safe_dump(values(samples.plan(samples.ADDONS | edits)))
    text = helm("template", chart, charts.need(chart), "--kube-version", "1.34.3", "--values", "-", stdin=ours)
    deployments = [yaml.safe_load(each) for each in text.split("\n---\n") if "\nkind: Deployment\n" in each]
    assert deployments
    for each in deployments:
        tolerated = [toleration.get("key") for toleration in lookup(each, "spec.template.spec.tolerations", [])]
        assert "node-role.kubernetes.io/control-plane" in tolerated, each["metadata"]["name"]
        prefers_workers = "DoesNotExist" in str(lookup(each, "spec.template.spec.affinity.nodeAffinity"))
        assert prefers_workers or each["metadata"]["name"] == "cilium-operator"
