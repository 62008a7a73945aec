"""Cilium and ProxmoxCsi by themselves, from their examples, against a real API server."""

import json
import sys

import pytest
import yaml
from pulumi.runtime import rpc

from kubewright.components.addons.api import Api
from kubewright.components.inputs import UNKNOWN
from kubewright.model.errors import KubewrightError
from tests.addons import charts, cilium_operator, plans
from tests.addons.bench import Program
from tests.lab import api_server, wait_for
from tests.lab.processes import kubectl
from tests.model.samples import ROOT

BEARER = "a-bearer-token-for-tests"


@pytest.fixture(scope="module")
def api(lab, tmp_path_factory):
    tokens = tmp_path_factory.mktemp("tokens") / "tokens.csv"
    tokens.write_text(f"{BEARER},bearer,1,system:masters\n")
    with api_server(flags=[f"--token-auth-file={tokens}"]) as api:
        api.kubectl("apply", "-f", "-", stdin=cilium_operator.CRDS)
        yield api


def kubeconfig(api, **user):
    """With another context first, as in a kubeconfig that people keep."""
    config = yaml.safe_load(api.kubeconfig.read_text())
    config["users"] = [{"name": "other", "user": {"token": "wrong"}}, {"name": "admin", "user": user}]
    config["contexts"].insert(0, {"name": "other", "context": {"cluster": "test", "user": "other"}})
    return yaml.safe_dump(config)


def example(name, **more):
    """Its text, with more arguments."""
    text = (ROOT / f"stacks/examples/components/{name}.py").read_text()
    return text.replace("Args(", "Args(" + "".join(f"{key}={value!r}, " for key, value in more.items()))


def project_of(folder, api, *programs):
    project = Program(folder, api, "\n".join(programs))
    project.set_secret("kubeconfig", kubeconfig(api, token=BEARER))
    return project


def small(name, **more):
    return example(name, chart="./small", **more)


@pytest.mark.slow
def test_the_examples_install_and_removing_them_uninstalls(api, tmp_path):
    """Both have the same name, in one stack."""
    project = project_of(tmp_path, api, small("cilium"), small("proxmox_csi", wait=False))
    with project.start_up() as run:
        wait_for(lambda: not run.running or project.get("storageclass", "fast"), "the driver", 300)
        wait_for(lambda: not run.running or project.get("daemonset", "cilium"), "Cilium", 300)
        assert run.running and not project.get("ciliumloadbalancerippool", "kubewright"), run.output
        status = json.dumps({"status": {"observedGeneration": 1}})  # as its controller would, with no node
        api.kubectl("patch", "-n", "kube-system", "daemonset/cilium", "--subresource=status", "-p", status)
        assert run.wait() == 0, run.output
    values = project.values("cilium")
    assert (values["k8sServiceHost"], values["hubble"]["ui"]["enabled"]) == ("192.0.2.10", True)
    assert project.get("ciliumloadbalancerippool", "kubewright")["spec"]["blocks"][0]["stop"] == "192.0.2.220"
    [cluster] = project.values("proxmox-csi", "csi-proxmox")["config"]["clusters"]
    assert (cluster["region"], cluster["token_secret"]) == ("lab", plans.TOKEN_SECRET)
    authority = project.secret("hubble-server-tls")["ca.crt"].decode()
    assert project.outputs() == {"hubbleCa": authority, "storageClass": "fast"}
    project.assert_no_changes()

    (project.folder / "__main__.py").write_text("")
    project.up("--skip-preview")
    left = api.kubectl("get", "daemonsets,secrets,storageclasses,ciliumloadbalancerippools", "-A", "-o", "name")
    assert left.split() == []
    project.assert_hidden(plans.TOKEN_SECRET, BEARER)


@pytest.mark.slow
def test_the_examples_install_the_real_charts(api, tmp_path):
    gateway = {"gateway_api": True, "gateway_crds": str(charts.need("gateway-api"))}
    cilium = example("cilium", chart=str(charts.need("cilium")), wait=False, **gateway)
    csi = example("proxmox_csi", chart=str(charts.need("proxmox-csi-plugin")), wait=False)
    project = project_of(tmp_path, api, cilium, csi)
    project.up("--skip-preview")
    assert project.get("deployment", "hubble-ui") and project.get("gatewayclass", "cilium")
    assert project.get("csidriver", project.get("storageclass", "fast")["provisioner"])
    project.assert_no_changes(refresh=True)
    project.destroy()
    assert not project.get("daemonset", "cilium") and not project.get("daemonset", "proxmox-csi-node", "csi-proxmox")


FROM_OTHER_RESOURCES = """
import pulumi, pulumi_tls as tls
from kubewright.components import Cilium, CiliumArgs, ProxmoxCsi, ProxmoxCsiArgs

key, mine = tls.PrivateKey("key", algorithm="ED25519"), pulumi.ComponentResource("my:index:Platform", "mine")
later = lambda value: key.id.apply(lambda _: value)
config, opts = pulumi.Config(), pulumi.ResourceOptions(parent=mine)
common = dict(kubeconfig=later(config.require_secret("kubeconfig")), chart="./small", wait=False)
values = {"key": key.private_key_pem, "hosts": ["a", later("b")]}
Cilium("a", CiliumArgs(**common, distribution="talos", values=values), opts)
for name in "ab":
    proxmox = dict(endpoint=later("pve1"), token=later(config.require_secret("token")), region=name)
    classes = {name: {"storage": "ceph"}}
    values = {"withoutPods": True}
    ProxmoxCsi(name, ProxmoxCsiArgs(**common, **proxmox, namespace=name, storage_classes=classes, values=values), opts)
"""


@pytest.mark.slow
def test_arguments_may_come_from_resources_that_do_not_exist_yet(api, tmp_path):
    project = project_of(tmp_path, api, FROM_OTHER_RESOURCES)
    steps = json.loads(project.preview("--json").stdout)["steps"]
    releases = [step["urn"].split("::")[2] for step in steps if "helm.sh" in step["urn"]]
    parents = sorted(kind.rpartition("$")[0] for kind in releases)
    assert parents == [f"my:index:Platform$kubewright:index:{name}" for name in ("Cilium", "ProxmoxCsi", "ProxmoxCsi")]
    project.up("--skip-preview")
    values = project.values("cilium")
    assert values["key"].startswith("-----BEGIN") and values["hosts"] == ["a", "b"]
    assert (values["k8sServicePort"], values["bpf"]) == (7445, {"hostLegacyRouting": True})
    assert project.values("proxmox-csi", "b")["config"]["clusters"][0]["url"] == "https://pve1:8006/api2/json"
    project.assert_no_changes()
    project.assert_hidden(plans.TOKEN_SECRET)

    (project.folder / "__main__.py").write_text(FROM_OTHER_RESOURCES.replace("region=name", "region=later('b c')"))
    refused = project.preview(check=False)
    assert refused.returncode and 'ProxmoxCsi a: region: "b c" is not a valid' in refused.stdout
    assert "Traceback" not in refused.stdout
    project.destroy()


TWO_CLUSTERS = """
from pathlib import Path
import pulumi
from kubewright.components import Cilium, CiliumArgs
from kubewright.model.plan import Plan
from kubewright.stacks.addons import ClusterAddons

config, plan = pulumi.Config(), Plan.model_validate_json(Path("plan.json").read_text())
kubeconfig, token = config.require_secret("kubeconfig"), config.require_secret("token")
for name in ("east", "west"):
    cluster = pulumi.ComponentResource("kubewright:index:Cluster", name)
    addons = ClusterAddons(name, plan, kubeconfig, pulumi.Output.from_input(name), token, False, cluster)
    addons.rest(addons.network([]))
Cilium("east", CiliumArgs(kubeconfig=kubeconfig, chart="./small", distribution="talos"))
"""


@pytest.mark.slow
def test_two_clusters_and_a_component_of_the_same_name_share_a_stack(api, tmp_path):
    project, local = project_of(tmp_path, api, TWO_CLUSTERS), {"chart": "./small", "repo": None}
    plan = plans.plan(addons={"cilium": local, "csi": plans.CSI | local | {"values": {"size": UNKNOWN}}})
    (project.folder / "plan.json").write_text(plan.model_dump_json())
    steps = [step["newState"] for step in json.loads(project.preview("--json").stdout)["steps"]]
    releases = [state for state in steps if "helm.sh" in state["type"]]
    assert (len(releases), len({state["provider"] for state in releases})) == (5, 3)
    assert [state["inputs"]["values"] for state in releases if "Csi" in state["urn"]] == [rpc.UNKNOWN] * 2


def plugin(answer):
    """Answers in the version that it is asked for, with what its environment holds."""
    script = "import json, os; e = os.environ; print(json.dumps(json.loads(e['KUBERNETES_EXEC_INFO'])"
    script += " | {'status': json.loads(e['ANSWER'])}))"
    return {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": sys.executable,
        "args": ["-c", script],
        "env": [{"name": "ANSWER", "value": json.dumps(answer)}],
    }


def test_the_hooks_log_in_as_kubectl_does(api, tmp_path):
    files = api.certificates
    pair = {"clientCertificateData": files.admin.read_text(), "clientKeyData": files.admin_key.read_text()}
    (tmp_path / "token").write_text(f"{BEARER}\n")
    for user in (
        {"client-certificate": str(files.admin), "client-key": str(files.admin_key)},
        {"tokenFile": str(tmp_path / "token")},
        {"exec": plugin({"token": BEARER})},
        {"exec": plugin(pair)},
    ):
        (path := tmp_path / "kubeconfig").write_text(kubeconfig(api, **user))
        assert "kube-system" in kubectl(path, "get", "namespaces")
        assert Api(path.read_text()).request("GET", "/api/v1/namespaces/kube-system")["kind"] == "Namespace"
    with pytest.raises(KubewrightError, match="its token is not one line"):
        Api(kubeconfig(api, token="two\nlines"))
    with pytest.raises(KubewrightError, match="401"):
        Api(kubeconfig(api, token="wrong")).request("GET", "/api/v1/namespaces")
    with pytest.raises(KubewrightError, match=r"kubeconfig: its plugin .* gave no login: expired"):
        Api(kubeconfig(api, exec=plugin({}) | {"args": ["-c", "exit('expired')"]}))
