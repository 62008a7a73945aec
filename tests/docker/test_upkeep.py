"""`repair`, `stop`, `start`, `restart`, `reset` and rebuilds on one real cluster. Each test goes on from the last."""

import copy
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docker import cluster
from tests.docker.cluster import assert_converged, containers, docker, events, nodes, writing
from tests.lab import wait_for

pytestmark = pytest.mark.slow
ALL = {"control": [1, 2, 3], "work": [1, 2]}


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = cluster.upgradable(tmp_path_factory.mktemp("dev"), control=3)
    shutil.copytree(Path(__file__).parents[1] / "addons/small", project.folder / "small")
    project.set("addons.charts.small", {"chart": "./small", "namespace": "default"})
    project.up("--skip-preview")
    project.kubectl("create", "configmap", "kept")
    yield project
    cluster.assert_no_secrets(project)
    project.destroy()
    cluster.assert_nothing_left()


def has(project, *what):
    return what[-1] in project.kubectl("get", *what, "--ignore-not-found", "-o", "name")


def kill_at(project, pattern, *command):
    with project.start("kubewright", *command) as run:
        run.wait_for_output(pattern)
        run.kill()
        run.wait()


def test_nothing_happens_unasked_or_for_a_wrong_name(project):
    before = containers()
    assert "there is nothing to repair" in project.kubewright("repair").stdout
    for command, said in (
        (["stop"], "add --yes"),
        (["reset"], "add --confirm dev"),
        (["reset", "--confirm=prod"], "prod is not this cluster's name"),
        (["restart", "work-9"], "is not a node of dev"),
        (["restart", "--pool=worker"], "did you mean work?"),
    ):
        done = project.kubewright(*command, check=False)
        assert done.returncode == 1 and said in done.stdout and "Traceback" not in done.stdout
    assert containers() == before


def test_one_repair_mends_many_faults_at_once(project):
    project.kubectl("cordon", "dev-control-1")
    project.kubectl("delete", "daemonset", "small")
    docker("update", "--memory=3g", "--memory-swap=3g", "dev-control-2")
    docker("stop", "-t", "1", "dev-control-3")
    docker("rm", "--force", "--volumes", "dev-work-1")
    docker("exec", "dev-work-2", "systemctl", "stop", "kubelet")
    report = json.loads(project.kubewright("status", "--json", check=False).stdout)
    assert "small: daemonset default/small is gone" in report["problems"]
    assert set(report["fixes"]) == {*report["problems"], *report["drift"]}
    assert set(report["fixes"].values()) == {"run `kubewright repair`"}

    project.set("pools.work.count", 3)
    assert "would apply them unseen" in project.kubewright("repair", "--yes", check=False).stdout
    project.set("pools.work.count", 2)
    said = project.kubewright("repair", check=False).stdout
    assert "1. power on dev-control-3" in said and "add --yes" in said

    kill_at(project, "dev-work-2: restarting", "repair", "--yes")
    project.kubewright("repair", "--yes")
    project.kubewright("status", "--strict")
    assert has(project, "daemonset", "small")
    assert_converged(project, **ALL)


def test_a_rolling_restart_is_watched_killed_and_run_again_under_a_writer(project):
    before = containers()
    with writing(project), project.start("kubewright", "status", "--watch") as watch:
        kill_at(project, "dev-control-1: restarting", "restart", "--pool=control")
        watch.wait_for_output(r"dev-control-1 .* changing")
        watch.interrupt()
        assert watch.wait() == 0
        project.kubewright("restart", "--pool=control", "work-2")
    after = containers()
    assert [name for name in sorted(after) if after[name] == before[name]] == ["dev-work-1"]
    assert_converged(project, **ALL)


def test_stop_and_start_keep_the_order_and_the_data(project):
    kill_at(project, "dev-work-1: shutting down", "stop", "--yes")
    assert "snapshot saved" in project.kubewright("stop", "--yes").stdout
    ended = {name: docker("inspect", "--format={{.State.FinishedAt}}", name) for name in containers()}
    assert max(ended[f"dev-work-{n}"] for n in (1, 2)) < min(ended[f"dev-control-{n}"] for n in (1, 2, 3))
    assert docker("ps", "--quiet") == ""
    assert "fix: run `kubewright start`" in project.kubewright("status", check=False).stdout
    kill_at(project, "dev-control-3: powering on", "start")
    project.kubewright("start")
    project.kubewright("status", "--strict")
    assert has(project, "configmap", "kept")
    assert_converged(project, **ALL)


def test_reset_and_up_give_an_empty_cluster_on_the_same_machines(project):
    before = containers()
    kill_at(project, "dev-control-2: wiping Kubernetes", "reset", "--confirm=dev")
    project.kubewright("reset", "--confirm=dev")
    project.up("--skip-preview")
    assert containers() == before
    assert not has(project, "configmap", "kept") and has(project, "daemonset", "small")
    assert_converged(project, **ALL)


def replaced(before):
    return sorted(name for name, (made, _) in containers().items() if made != before[name][0])


@pytest.fixture
def writer(project):
    with writing(project) as running:
        yield running


@pytest.mark.usefixtures("writer")
def test_a_failed_wave_stops_the_rest_and_a_revert_brings_the_node_back(project):
    before, config = containers(), copy.deepcopy(project.config)
    project.set("pools.control.generation", 7)
    project.set("pools.work.generation", 7)
    project.set("rollout.timeout", 30)
    with project.start_up() as run:
        run.wait_until(lambda: "dev-control-1" in replaced(before), "the new machine")
        cut = ["docker", "exec", "dev-control-1", "systemctl", "mask", "--now", "ssh.service", "ssh.socket"]
        wait_for(lambda: subprocess.run(cut, capture_output=True).returncode == 0, "its SSH to be cut")
        assert run.wait() != 0
    assert "Wave 1 of 5 failed, and no further node is rebuilt" in run.output
    assert "Traceback" not in run.output
    assert project.up("--skip-preview", check=False).returncode != 0
    assert replaced(before) == ["dev-control-1"]

    project.config = config
    project.up("--skip-preview")
    assert replaced(before) == ["dev-control-1"]
    assert_converged(project, control=[1, 2, 3], work=[1, 2])


def test_all_control_planes_get_new_addresses_and_a_new_version_through_kills(project, writer):
    before = containers()
    project.set("pools.control.firstAddress", "10.213.7.51")
    project.set("cluster.kubernetesVersion", "1.34.3")
    project.set("pools.work.count", 1)
    for moment in ("dev-control-1: rebuilt", "dev-control-2: removed from etcd", "dev-control-3: joining"):
        cluster.kill_at(project, moment)
    print("the longest gap in the API, and what went on:", *writer.longest_gap())
    output = project.up("--skip-preview").stdout
    assert events(output, "joined|changing|Node deleted")[-2:] == [
        ("dev-work-1", "changing"),
        ("dev-work-2", "Node deleted"),
    ]
    assert replaced(before) == [f"dev-control-{n}" for n in (1, 2, 3)]
    found = [node["status"] for node in nodes(project).values()]
    assert [each["addresses"][0]["address"] for each in found] == [f"10.213.7.{n}" for n in (51, 52, 53, 21)]
    cluster.assert_version(project, "v1.34.3")
    assert_converged(project, control=[1, 2, 3], work=[1])
    project.kubewright("status", "--strict")
