"""The real charts in a real API server. No image is pulled and no pod runs."""

import json
from pathlib import Path

import pytest
import yaml

from tests.addons import charts, cilium_operator, plans, webhook
from tests.addons.bench import POD_SECURITY, Bench, names
from tests.lab import api_server

GANG_JOB = Path(__file__).parents[2] / "stacks/examples/volcano-gang-job.yaml"
HUBBLE = {
    "relay": {"tls": {"server": {"enabled": True}}},
    "ui": {"enabled": True},
    "metrics": {"enabled": ["dns"], "tls": {"enabled": True}},
}

pytestmark = pytest.mark.slow


def local(name):
    return {"chart": str(charts.need(name)), "repo": None}


@pytest.fixture(scope="module")
def bench(lab, tmp_path_factory):
    addons = {
        "cilium": local("cilium")
        | {"gateway_api": True, "gateway_crds": str(charts.need("gateway-api")), "values": {"hubble": HUBBLE}},
        "csi": plans.CSI | local("proxmox-csi-plugin"),
        "metrics_server": local("metrics-server") | {"namespace": "kube-system"},
        "volcano": local("volcano") | {"namespace": "volcano-system"},
    }
    network = {"pods": ["2001:db8:44::/56", "10.244.0.0/16"], "load_balancers": ["2001:db8:1::abcd:0/112"]}
    folder = tmp_path_factory.mktemp("charts")
    (folder / "admission.yaml").write_text(POD_SECURITY)
    with api_server(flags=[f"--admission-control-config-file={folder / 'admission.yaml'}"]) as api:
        api.kubectl("apply", "-f", "-", stdin=cilium_operator.CRDS)
        proxmox = {"ca_file": str(api.certificates.ca)}
        bench = Bench(folder, api, {"addons": addons, "network": network, "proxmox": proxmox})
        bench.up()
        yield bench


def workloads(bench):
    return json.loads(bench.api.kubectl("get", "deployments,daemonsets", "--all-namespaces", "-o", "json"))["items"]


def test_every_pod_would_be_admitted_under_talos_pod_security(bench):
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {key: item["metadata"][key] for key in ("name", "namespace")},
            "spec": item["spec"]["template"]["spec"],
        }
        for item in workloads(bench)
    ]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
    admitted = bench.api.kubectl("create", "--dry-run=server", "-o", "name", "-f", "-", stdin=listing).split()
    expected = ("cilium", "hubble-relay", "metrics-server", "volcano-scheduler", "proxmox-csi-node")
    assert {f"pod/{name}" for name in expected} <= set(admitted)


def test_every_secret_that_a_pod_mounts_exists_and_hubbles_share_an_authority(bench):
    mounted = set()
    for item in workloads(bench):
        for volume in item["spec"]["template"]["spec"].get("volumes", []):
            for source in volume.get("projected", {}).get("sources", [volume]):
                if secret := source.get("secret"):
                    mounted.add((secret.get("name") or secret["secretName"], item["metadata"]["namespace"]))
    mounted = {(name, namespace) for name, namespace in mounted if "clustermesh" not in name}  # optional, and off
    assert [name for name, namespace in mounted if not bench.get("secret", name, namespace)] == []
    hubble = [bench.chain(name) for name, _ in mounted if name.startswith("hubble")]
    assert len(hubble) == 5 and len({authority for _, authority in hubble}) == 1


def test_the_api_server_verifies_metrics_server(bench):
    spec = bench.get("apiservice", "v1beta1.metrics.k8s.io")["spec"]
    assert not spec.get("insecureSkipTLSVerify")
    assert spec["caBundle"] == bench.get("secret", "metrics-server-tls")["data"]["ca.crt"]
    assert "{name}.{namespace}.svc".format(**spec["service"]) in names(bench.chain("metrics-server-tls")[0])


def test_the_gateway_class_is_accepted(bench):
    assert bench.get("gatewayclass", "cilium")["spec"]["controllerName"] == "io.cilium/gateway-controller"


def test_an_edit_lands_and_queues_wait_for_the_webhook_whose_certificate_the_api_server_trusts(bench):
    before = bench.get("daemonset", "cilium")["spec"]["template"]["metadata"]["annotations"]
    bench.edit("addons.cilium.values.debug", {"enabled": True})
    bench.edit("addons.volcano.values", {"custom": {"scheduler_log_level": 5}})
    bench.edit("addons.volcano.queues", {"default": {"weight": 2}, "team": {"capability": {"cpu": "8"}}})
    with bench.start_up() as run:
        run.wait_for_output(r"lab-volcano updated")
        with webhook.volcano_admission(bench, "volcano-system") as admitted:
            assert run.wait() == 0, run.output
            bench.api.kubectl("apply", "--validate=strict", "-f", GANG_JOB)
    assert {"Queue", "Job"} <= set(admitted)
    assert bench.get("queue", "team")["spec"]["capability"] == {"cpu": "8"}
    assert bench.get("configmap", "cilium-config")["data"]["debug"] == "true"
    assert bench.get("daemonset", "cilium")["spec"]["template"]["metadata"]["annotations"] != before
    assert not bench.get("job.batch", "volcano-admission-init", "volcano-system")


def test_the_stacks_queues_come_back_after_volcano_moves(bench):
    bench.edit("addons.volcano.namespace", "batch")
    with webhook.volcano_admission(bench, "volcano-system"), bench.start_up() as run:
        run.wait_for_output(r"lab-volcano created replacement")
        with webhook.volcano_admission(bench, "batch"):
            assert run.wait() == 0, run.output
    assert bench.get("queue", "team")["spec"]["capability"] == {"cpu": "8"}
    assert bench.get("queue", "default")["spec"]["weight"] == 2
    assert not bench.get("jobs.batch.volcano.sh", yaml.safe_load(GANG_JOB.read_text())["metadata"]["name"], "default")


def test_previews_are_empty_and_destroy_needs_no_api(bench):
    bench.assert_no_changes(refresh=True)
    bench.api.server.kill()
    bench.assert_no_changes()
    bench.destroy()
    bench.assert_hidden(plans.TOKEN_SECRET)
