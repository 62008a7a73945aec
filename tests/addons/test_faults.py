"""Mirrors, killed runs and things that are in the way, against a real API server."""

import subprocess

import pytest

from tests.addons import charts
from tests.addons.bench import Bench
from tests.addons.mirror import mirror
from tests.lab import api_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(lab):
    with api_server() as api:
        yield api


def with_charts(folder, api, **entries):
    entries = {name: {"chart": "./small", "namespace": name} | entry for name, entry in entries.items()}
    return Bench(folder, api, {"addons": {"cilium": None, "charts": entries}})


def test_charts_come_from_a_repository_or_a_registry(api, tmp_path):
    with mirror(tmp_path, api.certificates) as host:
        sources = {
            "repository": {"repo": f"https://{host}", "chart": "small"},
            "registry": {"chart": f"oci://{host}/charts/small"},
            "mirrored": {"repo": f"oci://{host}/charts", "chart": "oci://registry.example.org/upstream/small"},
        }
        bench = with_charts(tmp_path / "p", api, **{key: item | {"version": "0.1.0"} for key, item in sources.items()})
        assert "certificate signed by unknown authority" in bench.preview(check=False).stdout
        bench.env["SSL_CERT_FILE"] = str(api.certificates.ca)
        bench.up("--skip-preview")
        assert [bench.values(name, name)["greeting"] for name in sources] == ["hello"] * 3
        bench.assert_no_changes()


def kill_during(bench, status):
    """No pod ever runs here, so Helm waits for the DaemonSet until it is killed."""
    query = ["get", "secrets", "-n", "first", "-l", f"owner=helm,status={status}", "-o", "name"]
    with bench.start_up() as run:
        run.wait_until(lambda: bench.api.kubectl(*query) and bench.get("daemonset", "first", "first"), status)
        run.kill()
    bench.pulumi("cancel", "--yes")


def test_a_run_that_was_killed_inside_helm_is_finished_by_the_next(api, tmp_path):
    bench = with_charts(tmp_path, api, first={"values": {"greeting": "stuck"}}, second={"depends_on": ["first"]})
    api.kubectl("create", "namespace", "first")
    kill_during(bench, "pending-install")
    assert not bench.get("configmap", "second", "second")
    bench.edit("addons.charts.second.depends_on", [])
    bench.edit("addons.charts.first.values", {"greeting": "installed"})
    bench.up("--skip-preview")
    assert bench.values("first", "first")["greeting"] == "installed"

    bench.edit("addons.charts.second.depends_on", ["first"])
    bench.edit("addons.charts.first.values", {"greeting": "stuck"})
    kill_during(bench, "pending-upgrade")
    bench.edit("addons.charts.second.depends_on", [])
    bench.edit("addons.charts.first.values", {"greeting": "upgraded"})
    bench.up("--skip-preview")
    assert bench.values("first", "first")["greeting"] == "upgraded"
    bench.assert_no_changes()


def test_a_release_installed_by_hand_is_left_alone(api, tmp_path):
    bench = with_charts(tmp_path, api, theirs={})
    helm = ["helm", "--kubeconfig", api.kubeconfig, "--namespace", "theirs"]
    install = ["install", "theirs", charts.SMALL, "--create-namespace", "--set", "greeting=by hand"]
    subprocess.run([*helm, *install], env=bench.env, check=True, capture_output=True)
    refused = bench.up("--skip-preview", check=False)
    assert refused.returncode and "helm -n theirs uninstall theirs" in refused.stdout
    assert "Traceback" not in refused.stdout
    assert bench.values("theirs", "theirs")["greeting"] == "by hand"


def test_the_last_add_on_is_uninstalled_and_can_come_back(api, tmp_path):
    bench = with_charts(tmp_path, api, last={"privileged": True})
    bench.up("--skip-preview")
    bench.edit("addons.charts", {})
    bench.up("--skip-preview")
    assert not bench.get("daemonset", "last", "last")
    assert bench.get("namespace", "last")["status"]["phase"] == "Active"
    bench.edit("addons.charts.last", {"chart": "./small", "namespace": "last"})
    bench.up("--skip-preview")
    assert bench.get("daemonset", "last", "last")
    bench.assert_no_changes(refresh=True)


def test_a_definition_that_never_comes_names_the_pod_to_look_at(api, tmp_path):
    changes = {
        "addons": {"cilium": {"chart": "./small", "repo": None}},
        "network": {"load_balancers": ["192.0.2.208/28"]},
        "rollout": {"timeout": 2},
    }
    failed = Bench(tmp_path, api, changes).up("--skip-preview", check=False)
    assert failed.returncode and "Traceback" not in failed.stdout
    assert "its CRD is not registered. Check `kubectl -n kube-system logs deployment/cilium-operator`" in failed.stdout
