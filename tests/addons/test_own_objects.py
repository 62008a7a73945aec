"""Pools, manifests and the manual's examples, from a stack file to a real API server."""

import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from kubewright.model.addons import cilium
from tests.addons import charts, cilium_operator
from tests.addons.bench import POD_SECURITY, StackBench
from tests.addons.test_load_balancers import BGP, EXPOSED, INSIDE, POOLS, having
from tests.addons.test_own_files import PASSWORD, thing
from tests.lab import api_server, wait_for
from tests.model.samples import ROOT

pytestmark = pytest.mark.slow
NO_CNI = {"network.cni": "none"}


@pytest.fixture
def api(lab, tmp_path):
    (tmp_path / "admission.yaml").write_text(POD_SECURITY)
    with api_server(flags=[f"--admission-control-config-file={tmp_path / 'admission.yaml'}"]) as api:
        yield api


def example(page, word):
    """The one YAML block of that page with this word, and with the real charts from this machine."""
    [block] = [it for it in re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL) if word in it]
    sections = {key.partition(":")[2]: value for key, value in yaml.safe_load(block).items()}
    for name, chart in sections.get("addons", {}).get("charts", {}).items():
        title = chart.get("chart", name)
        assert (chart.pop("version"), chart.pop("repo")) == charts.UPSTREAM[title]
        chart["chart"] = str(charts.need(title))
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def test_a_list_becomes_pools_that_ciliums_own_crds_accept(api, tmp_path):
    shutil.copytree(charts.need("cilium-crds"), tmp_path / "crds")
    monitors = cilium_operator.definition("monitoring.coreos.com", "v1", "ServiceMonitor", "servicemonitors", {})
    monitors["spec"]["scope"] = "Namespaced"
    given = {"chart": str(charts.need("cilium")), "valuesFiles": "cilium.yaml"}
    addons = {"cilium": given, "manifests": {"crds": {"files": "crds", "stage": "network"}}}
    bench = StackBench(tmp_path, api, {"addons": addons, "network.loadBalancers": [INSIDE]})
    bench.write("crds/monitors.yaml", monitors)
    bench.write("cilium.yaml", {"prometheus": {"enabled": True, "serviceMonitor": {"enabled": True}}})
    bench.up()
    assert bench.get("servicemonitor", "cilium-agent")
    before = bench.get("ippool", "kubewright")["metadata"]

    for key, value in example("docs/networking.md", "announce: bgp").items():
        bench.set(key, value)
    bench.up("--skip-preview")
    after = bench.get("ippool", "kubewright")["metadata"]
    assert (after["uid"], after["generation"]) == (before["uid"], before["generation"])
    assert bench.get("ippool", "routed")["spec"]["serviceSelector"] == {"matchLabels": EXPOSED}
    assert bench.get("configmap", "cilium-config")["data"]["enable-bgp-control-plane"] == "true"
    [peer] = bench.get("ciliumbgpclusterconfig", "kubewright")["spec"]["bgpInstances"][0]["peers"]
    [family] = bench.get("ciliumbgppeerconfig", peer["peerConfigRef"]["name"])["spec"]["families"]
    labels = bench.get("ciliumbgpadvertisement", "kubewright")["metadata"]["labels"]
    assert family["advertisements"]["matchLabels"].items() <= labels.items()
    bench.assert_no_changes(refresh=True)

    # Strictly, since the server would drop a field that it does not know.
    pools = {"a": {"ranges": INSIDE, "selector": EXPOSED}, "b": {"ranges": "2001:db8:1::/112", "announce": "bgp"}}
    far = {"network.subnet6": "2001:db8::/64", "network.bgp.peers": {"address": "2001:db8:9::1", "asn": 2**32 - 2}}
    for built in (
        having(POOLS, BGP),
        having(pools, BGP | far),
        having(POOLS, BGP | {"addons.cilium.version": "1.17.9"}),
    ):
        text = yaml.safe_dump_all(cilium.load_balancer_objects(built, built.addons.cilium))
        api.kubectl("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-", stdin=text)

    bench.unset("network.bgp")
    bench.set("network.loadBalancers", [INSIDE])
    bench.up("--skip-preview")
    assert not bench.get("ciliumbgpclusterconfig", "kubewright") and not bench.get("ippool", "routed")
    assert bench.get("ippool", "kubewright")["metadata"]["generation"] == before["generation"]
    bench.assert_no_changes()


def test_manifests_arrive_as_written_and_are_updated_and_pruned(api, tmp_path):
    texts = {
        "go": "{{ .Release.Name }} <no value>",
        "odd": "é😀\u2028\x7f\x85",
        "yaml": "a\n---\nb: no\n",
        "octal": "010",
    }
    spec = {"big": 2**53 + 1, "empty": {}, "none": []}
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crd = cilium_operator.definition("example.org", "v1", "Thing", "things", {"all": anything})
    key = thing("key", "Secret", stringData={"key": f"{PASSWORD}-in-a-file"})
    sets = {
        "app": {"files": "app", "namespace": "apps", "inline": [thing("inline", data={"a": "b"})]},
        "crds": {"files": "crds.yaml"},
        "once": {"files": "once.yaml", "installOnly": True},
    }
    bench = StackBench(tmp_path, api, NO_CNI | {"addons.manifests": sets})
    one = thing("one", "Thing", "example.org/v1", spec={"all": spec})
    bench.write("app/a.yaml", one, thing("texts", data=texts), key)
    bench.write("crds.yaml", crd, thing("apps", "Namespace") | {"metadata": {"name": "apps", "labels": {"a": "b"}}})
    bench.write("once.yaml", thing("once", data={"a": "first"}), thing("theirs", "Namespace"))
    bench.set_secret(("addons", "manifests", "app", "inline", 0, "data", "a"), PASSWORD)
    bench.up("--diff")
    assert bench.get("configmap", "texts", "apps")["data"] == texts
    assert bench.get("thing", "one")["spec"]["all"] == spec
    assert bench.get("configmap", "inline", "apps")["data"] == {"a": PASSWORD}
    assert bench.get("namespace", "apps")["metadata"]["labels"]["a"] == "b"
    bench.assert_no_changes(refresh=True)

    crd["spec"]["names"]["shortNames"] = ["th"]
    bench.write("crds.yaml", crd)
    bench.write("app/a.yaml", thing("texts", data={"octal": "1"}), key | {"stringData": {"key": f"{PASSWORD}-anew"}})
    bench.write("once.yaml", thing("once", data={"a": "second"}))
    bench.up("--diff")
    assert bench.get("configmap", "texts", "apps")["data"] == {"octal": "1"} and not bench.get("thing", "one")
    assert bench.secret("key", "apps") == {"key": f"{PASSWORD}-anew".encode()}
    assert bench.get("crd", "things.example.org")["spec"]["names"]["shortNames"] == ["th"]
    assert bench.get("configmap", "once", "default")["data"] == {"a": "first"}

    bench.set("addons.manifests", {"once": sets["once"], "typo": {"inline": thing("a", "Deployment", "apps/v2")}})
    failed = bench.up("--skip-preview", check=False).stdout
    assert "addons.manifests.typo: the cluster has no kind Deployment in apps/v2" in failed
    bench.unset("addons.manifests.typo")
    bench.up("--skip-preview")
    assert not bench.get("secret", "key", "apps") and bench.get("crd", "things.example.org")
    bench.assert_no_changes()
    bench.assert_hidden(PASSWORD)
    assert "Traceback" not in bench.log


def test_calico_is_installed_as_the_manual_says(api, tmp_path):
    bench = StackBench(tmp_path, api, example("docs/networking.md", "tigera-operator"))
    bench.up()
    assert bench.get("installation", "default")["spec"]["calicoNetwork"]["ipPools"][0]["cidr"] == "10.244.0.0/16"
    template = bench.get("deployment", "tigera-operator", "tigera-operator")["spec"]["template"]
    assert (
        template["spec"]["hostNetwork"]
        and {"effect": "NoSchedule", "operator": "Exists"} in template["spec"]["tolerations"]
    )
    pod = json.dumps(thing("operator", "Pod", spec=template["spec"]))
    api.kubectl("create", "--dry-run=server", "-n", "tigera-operator", "-f", "-", stdin=pod)
    bench.assert_no_changes()


def test_flux_gets_its_repository_and_its_deploy_key_as_the_manual_says(api, tmp_path):
    bench = StackBench(tmp_path, api, NO_CNI | example("docs/addons.md", "GitRepository"))
    [path] = re.findall(r"--path '(kubewright:\S+identity)'", (ROOT / "docs/addons.md").read_text())
    key = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{PASSWORD}\n-----END OPENSSH PRIVATE KEY-----"
    bench.pulumi("config", "set", "--secret", "--path", path, stdin=key + "\n")
    with bench.start("pulumi", "--non-interactive", "up", "--yes", "--diff") as run:
        run.wait_until(lambda: bench.get("job", "flux-flux-check", "flux-system"), "the chart's check")
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
        status = json.dumps({"status": {"startTime": now, "completionTime": now, "conditions": conditions}})
        api.kubectl("patch", "job", "flux-flux-check", "-n", "flux-system", "--subresource=status", "-p", status)
        assert run.wait() == 0, run.output
    source = bench.get("kustomization", "cluster", "flux-system")["spec"]["sourceRef"]["name"]
    secret = bench.secret(bench.get("gitrepository", source, "flux-system")["spec"]["secretRef"]["name"], "flux-system")
    assert secret["identity"].decode().strip() == key and secret["known_hosts"]
    bench.assert_no_changes()
    bench.assert_hidden(PASSWORD)


def _copies(folder):
    files = (each for each in Path(folder).rglob("*") if each.is_file() and not each.is_symlink())
    return [each for each in files if b"client-key" in each.read_bytes()]


def test_a_new_endpoint_updates_the_provider_which_leaves_no_kubeconfig_behind(api, tmp_path):
    addons = {"charts": {"a": {"chart": "./small", "values": {"withoutPods": True}}}}
    bench = StackBench(tmp_path / "project", api, NO_CNI | {"addons": addons})
    (temporary := tmp_path / "tmp").mkdir()
    bench.env["TMPDIR"] = str(temporary)
    bench.up()
    before = bench.get("configmap", "a", "a")["metadata"]["uid"]
    login = bench.folder / "admin.conf"
    login.write_text(login.read_text().replace(api.url, f"{api.url}/"))  # the provider compares the text
    steps = json.loads(bench.preview("--json").stdout)["steps"]
    assert [(it["op"], it["urn"].split("$")[-1]) for it in steps if it["op"] != "same"] == [
        ("update", "pulumi:providers:kubernetes::lab")
    ]
    bench.up("--skip-preview")
    assert bench.get("configmap", "a", "a")["metadata"]["uid"] == before
    bench.assert_no_changes(refresh=True)

    # No pod ever runs here, so Helm waits until it is killed.
    bench.set("addons.charts", {"a": {"chart": "./small"}, "b": {"chart": "./small", "dependsOn": "a"}})
    with bench.start_up() as run:
        run.wait_until(lambda: bench.get("daemonset", "a", "a"), "the upgrade")
        [link] = temporary.glob("*/kubeconfig*")
        assert "client-key" in link.read_text() and not _copies(temporary)
        run.kill()
    bench.pulumi("cancel", "--yes")
    bench.destroy()
    wait_for(lambda: not list(temporary.glob("kubewright-provider-*")), "the providers' folders to go")
    assert not _copies(temporary)
