"""One stack from `up` to `destroy`, with our small chart in the place of every real one. The tests run in order."""

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec

from kubewright.model.config.kubernetes_yaml import identify
from kubewright.operations.addons.render import render_addon
from kubewright.tools.setup import layout
from tests.addons import cilium_operator, plans
from tests.addons.bench import Bench, names
from tests.lab import api_server, tools, wait_for

PASSWORD = "a-users-own-password"
SMALL = {"chart": "./small", "repo": None}
QUEUE_FIELDS = {
    "weight": {"type": "integer"},
    "reclaimable": {"type": "boolean"},
    "capability": {"type": "object", "additionalProperties": {"type": "string"}},
}
QUEUES = cilium_operator.definition("scheduling.volcano.sh", "v1beta1", "Queue", "queues", QUEUE_FIELDS)
GATEWAYS = cilium_operator.definition("gateway.example.org", "v1", "Gateway", "gateways", {})
APP_VALUES = {"password": PASSWORD, "audience": [], "greeting": None, "text": "{{ .Release.Name }}: 'é'\n", "size": 3}
OBJECTS = [
    cilium_operator.definition("example.org", "v1", "Thing", "things", {}),
    {"apiVersion": "example.org/v1", "kind": "Thing", "metadata": {"name": "one"}},
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": PASSWORD}},
]
ADDONS = {
    "cilium": SMALL | {"gateway_api": True, "gateway_crds": "crds.yaml"},
    "csi": plans.CSI | SMALL,
    "metrics_server": SMALL | {"namespace": "kube-system"},
    "volcano": SMALL | {"namespace": "volcano-system", "queues": {"team": {"weight": 3, "capability": {"cpu": "8"}}}},
    "charts": {
        "app": SMALL | {"namespace": "apps", "values": APP_VALUES, "depends_on": ["once"]},
        "once": SMALL | {"namespace": "apps", "values": {"withoutPods": True}, "install_only": True},
    },
    "manifests": {"plain": {"namespace": "apps", "stage": "network", "objects": {identify(it): it for it in OBJECTS}}},
}


@pytest.fixture(scope="module")
def bench(lab, tmp_path_factory):
    with api_server() as api:
        changes = {"addons": ADDONS, "network": {"load_balancers": ["192.0.2.200-192.0.2.220"]}}
        bench = Bench(tmp_path_factory.mktemp("addons"), api, changes, secret_values=True)
        (bench.folder / "crds.yaml").write_text(yaml.safe_dump(GATEWAYS))
        with bench.start_up() as run:
            # As in a cluster, these CRDs come only after the release that brings their controller.
            wait_for(lambda: not run.running or bench.get("daemonset", "volcano", "volcano-system"), "it", 300)
            api.kubectl("apply", "-f", "-", stdin=f"{cilium_operator.CRDS}---\n{yaml.safe_dump(QUEUES)}")
            assert run.wait() == 0, run.output
        yield bench


def test_objects_wait_for_their_definitions(bench):
    pool = bench.get("ciliumloadbalancerippool", "kubewright")
    assert pool["spec"] == {"blocks": [{"start": "192.0.2.200", "stop": "192.0.2.220"}]}
    assert bench.get("ciliuml2announcementpolicy", "kubewright")["spec"] == {"loadBalancerIPs": True}
    assert bench.get("queue", "team")["spec"] == {"weight": 3, "reclaimable": True, "capability": {"cpu": "8"}}
    assert bench.get("crd", "gateways.gateway.example.org")


def test_manifests_come_after_their_definitions(bench):
    assert bench.get("thing", "one") and bench.secret("key", "apps") == {"key": PASSWORD.encode()}


def test_values_reach_the_chart_as_they_were_written(bench):
    expected = {key: value for key, value in APP_VALUES.items() if value is not None}
    if layout.plugin_origin(tools.HOME, "kubernetes") == "built from source":
        expected["greeting"] = "hello"  # only from 4.30 on does a null remove the chart's default
    assert bench.values("app", "apps") == expected


@pytest.mark.parametrize("name", ["cilium", "proxmox-csi", "metrics-server", "volcano"])
def test_render_shows_what_was_installed(bench, name):
    namespace = bench.plan.addons.releases()[name].namespace
    values, *objects = render_addon(bench.plan, name)
    assert holds(bench.values(name, namespace), values)
    for each in objects:
        keys = each.pop("stringData", {})
        found = bench.get(each["kind"], each["metadata"]["name"], namespace)
        assert holds(found, each) and set(keys) <= set(found.get("data", {}))


def holds(real, rendered):
    if isinstance(rendered, dict):
        return all(key in real and (key == "certificate" or holds(real[key], it)) for key, it in rendered.items())
    if isinstance(rendered, list):
        return len(real) == len(rendered) and all(map(holds, real, rendered))
    return real == rendered or str(rendered).startswith("<")  # a placeholder


def test_the_driver_gets_its_token_and_a_privileged_namespace(bench):
    [cluster] = bench.values("proxmox-csi", "csi-proxmox")["config"]["clusters"]
    assert (cluster["token_id"], cluster["token_secret"]) == ("csi@pve!lab", plans.TOKEN_SECRET)
    enforce = "pod-security.kubernetes.io/enforce"
    assert bench.get("namespace", "csi-proxmox")["metadata"]["labels"][enforce] == "privileged"
    assert enforce not in bench.get("namespace", "apps")["metadata"]["labels"]


def test_hubbles_certificates_chain_to_one_authority_of_their_own(bench):
    hubble = bench.values("cilium")["hubble"]
    server, authority = bench.chain(hubble["tls"]["server"]["existingSecret"])
    client, same = bench.chain(hubble["relay"]["tls"]["client"]["existingSecret"])
    assert authority == same != bench.chain("volcano-admission-secret", "volcano-system")[1]
    assert (names(server), names(client)) == (["*.default.hubble-grpc.cilium.io"], ["*.hubble-relay.cilium.io"])
    assert isinstance(server.public_key(), ec.EllipticCurvePublicKey)


def test_preview_is_empty_after_a_refresh(bench):
    bench.assert_no_changes(refresh=True)


def age_the_leaves(resources):
    for resource in resources:
        if resource["type"].endswith(":LocallySignedCert"):
            resource["outputs"]["validityEndTime"] = "2020-01-01T00:00:00Z"


def test_one_up_applies_edits_renews_certificates_and_uninstalls(bench):
    secret, (leaf, authority) = bench.get("secret", "hubble-server-tls"), bench.chain("hubble-server-tls")
    volcano = bench.get("daemonset", "volcano", "volcano-system")
    labels = bench.values("volcano", "volcano-system")["custom"]["admission_podLabels"]
    bench.edit_state(age_the_leaves)
    bench.edit("addons.cilium.gateway_api", False)
    bench.edit("addons.cilium.values", {"debug": {"enabled": True}})
    bench.edit("addons.charts.app.values", {})
    bench.edit("addons.charts.once.values", {"withoutPods": True, "greeting": "edited"})
    bench.edit("addons.csi.storage_classes.fast", {"storage": "nvme", "reclaim_policy": "Retain"})
    bench.edit("addons.volcano.queues.team", {"weight": 5})
    bench.edit("addons.metrics_server", None)
    bench.edit("addons.manifests.plain.objects", {identify(OBJECTS[2]): OBJECTS[2]})
    (bench.folder / "small/values.yaml").write_text("greeting: from the edited chart\n")
    bench.up("--skip-preview")

    assert bench.values("cilium")["debug"] == {"enabled": True}
    assert bench.values("app", "apps") == {"greeting": "from the edited chart"}
    assert bench.values("proxmox-csi", "csi-proxmox")["greeting"] == "from the edited chart"
    assert bench.values("once", "apps")["greeting"] == "hello"
    fast = bench.get("storageclass", "fast")
    assert (fast["parameters"]["storage"], fast["reclaimPolicy"]) == ("nvme", "Retain")
    assert bench.get("queue", "team")["spec"] == {"weight": 5, "reclaimable": True}

    renewed, same = bench.chain("hubble-server-tls")
    assert renewed != leaf and same == authority
    assert bench.get("secret", "hubble-server-tls")["metadata"]["uid"] == secret["metadata"]["uid"]
    assert bench.get("daemonset", "volcano", "volcano-system")["metadata"]["uid"] == volcano["metadata"]["uid"]
    assert bench.values("volcano", "volcano-system")["custom"]["admission_podLabels"] != labels

    assert not bench.get("daemonset", "metrics-server") and not bench.get("secret", "metrics-server-tls")
    assert bench.get("crd", "gateways.gateway.example.org"), "Gateways must outlive the setting"
    assert bench.get("crd", "things.example.org") and not bench.get("thing", "one")


def test_only_volcano_skips_its_hooks_at_install_and_at_upgrade(bench):
    assert bench.get("configmap", "app-hook", "apps")
    assert not bench.get("configmap", "volcano-hook", "volcano-system")


def test_state_holds_no_secret_and_no_path_of_this_machine(bench):
    bench.assert_hidden(PASSWORD, plans.TOKEN_SECRET)
    assert str(bench.folder) not in "".join(
        line for line in bench.pulumi("stack", "export").stdout.splitlines() if '"chart"' in line
    )


def test_preview_and_destroy_need_no_api(bench):
    bench.api.server.kill()
    bench.assert_no_changes()
    bench.destroy()
    assert '"urn"' not in bench.pulumi("stack", "export").stdout
