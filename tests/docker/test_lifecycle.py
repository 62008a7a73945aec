"""Config edits on one real cluster, with a client writing through the VIP. Each test goes on from the one before."""

import re

import pytest

from tests.docker import cluster
from tests.docker.cluster import assert_converged, containers, events, kill_at, nodes
from tests.lab import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = cluster.upgradable(tmp_path_factory.mktemp("dev"))
    project.up("--skip-preview")
    with cluster.writing(project) as project.writer:
        yield project
    cluster.assert_no_secrets(project)
    project.destroy()
    cluster.assert_nothing_left()


@pytest.fixture(autouse=True)
def no_write_lost(project):
    yield
    project.writer.assert_none_lost()


def up(project, *flags):
    return project.up("--skip-preview", *flags).stdout


def refused(project, *flags):
    done = project.up("--skip-preview", *flags, check=False)
    assert done.returncode != 0
    assert "Traceback" not in done.stdout
    return done.stdout


def memory_gib(name):
    return int(cluster.docker("inspect", "--format={{.HostConfig.Memory}}", name)) >> 30


def test_both_pools_grow_with_nothing_left_from_the_first_joins(project):
    def secrets():
        return project.kubectl("get", "secrets", "--namespace=kube-system", "--output=name")

    wait_for(lambda: not secrets(), "no token and no uploaded certificates")
    before = containers()
    project.set("pools.control.count", 3)
    project.set("pools.work.count", 4)
    up(project)
    assert before.items() < containers().items()
    assert_converged(project, control=[1, 2, 3], work=[1, 2, 3, 4])


def test_target_and_continue_on_error_cannot_delete_a_live_member(project):
    before = containers()
    project.set("pools.work.count", 3)
    (urn,) = re.findall(r"urn:\S+::dev-work-4$", project.pulumi("stack", "--show-urns").stdout, re.MULTILINE)
    up(project, "--target", urn, "--target-dependents")  # the engine keeps what an untargeted step depends on
    project.up("--skip-preview", "--exclude=**::cluster-retire", check=False)
    project.up("--skip-preview", "--target-replace", urn.replace("work-4", "work-3"), check=False)
    assert containers() == before
    project.set("rollout.gate", "echo not now; false")
    project.set("rollout.healthTimeout", 5)
    assert "not now" in refused(project, "--continue-on-error")
    assert containers() == before
    project.unset("rollout.gate")
    project.set("rollout.healthTimeout", 60)


def test_a_host_local_volume_needs_consent(project):
    affinity = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["dev-work-4"]}]}]
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/srv"},
        "claimRef": {"namespace": "default", "name": "results"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": affinity}},
    }
    cluster.apply(project, {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": volume})
    assert "dev-work-4: holds the only copy of default/results" in refused(project)
    project.set("rollout.allowDataLoss", ["dev-work-4"])


def test_workers_shrink(project):
    cluster.deploy(project, "spread", replicas=3)
    project.set("pools.work.count", 1)
    project.set("rollout.batch", 2)
    up(project)
    project.unset("rollout.batch")
    project.unset("rollout.allowDataLoss")
    up(project)
    assert_converged(project, control=[1, 2, 3], work=[1])
    project.kubectl("rollout", "status", "deployment/spread", "--timeout=120s")


def test_a_minor_upgrade_with_a_worker_added_in_the_same_edit(project):
    before = containers()
    project.set("cluster.kubernetesVersion", "1.34.3")
    project.set("pools.work.count", 2)
    output = up(project)
    order = [name for name, _ in events(output, "changing|joining")]
    assert order == ["dev-control-1", "dev-control-2", "dev-control-3", "dev-work-1", "dev-work-2"]
    assert before.items() < containers().items()
    cluster.assert_version(project, "v1.34.3")
    assert_converged(project, control=[1, 2, 3], work=[1, 2])


def test_a_downgrade_is_refused_in_preview(project):
    project.set("cluster.kubernetesVersion", "1.33.4")
    done = project.preview(check=False)
    assert done.returncode != 0
    assert "cluster.kubernetesVersion" in done.stdout
    project.set("cluster.kubernetesVersion", "1.34.3")


def test_a_dead_first_control_plane_is_rebuilt(project):
    before = containers()
    cluster.docker("kill", "dev-control-1")
    project.set(("pools", "control", "nodes", "dev-control-1"), {"generation": 2})
    up(project)
    assert [name for name, now in containers().items() if now != before[name]] == ["dev-control-1"]
    assert_converged(project, control=[1, 2, 3], work=[1, 2])
    assert list(project.folder.glob(".kubewright/snapshots/*/*.db"))


def test_a_dead_control_plane_goes_in_the_same_edit_as_a_resize_that_rolls_one_node_at_a_time(project):
    cluster.docker("kill", "dev-control-2")
    project.set("pools.control.count", 4)
    project.set(("pools", "control", "nodes", "dev-control-2"), {"absent": True})
    project.set("pools.control.memory", "3Gi")
    output = up(project)
    turn = ["draining", "restarting", "back in service"]
    assert events(output, "joined|" + "|".join(turn)) == [
        ("dev-control-4", "joined"),  # first, or etcd would have two members during the restarts
        *((name, event) for name in ("dev-control-1", "dev-control-3") for event in turn),
    ]
    assert [memory_gib(f"dev-control-{n}") for n in (1, 3, 4)] == [3, 3, 3]
    assert_converged(project, control=[1, 3, 4], work=[1, 2])


def test_a_blocked_drain_names_the_pod_and_budget_and_leaves_the_node_usable(project):
    cluster.deploy(project, "precious", nodeSelector={"kubernetes.io/hostname": "dev-work-1"})
    project.kubectl("create", "poddisruptionbudget", "keep-one", "--selector=app=precious", "--min-available=1")
    before = containers()
    project.set("pools.work.memory", "3Gi")
    project.set("rollout.drainTimeout", 10)
    output = refused(project)
    assert re.search(r"pod default/precious-\S+ may not be evicted: .*keep-one", output)
    assert containers() == before
    assert not nodes(project)["dev-work-1"]["spec"].get("unschedulable")
    project.kubectl("delete", "poddisruptionbudget/keep-one", "deployment/precious")
    project.unset("rollout.drainTimeout")


def test_a_rollout_killed_half_way_finishes_when_rerun(project):
    kill_at(project, "dev-work-1: restarting")
    up(project)
    assert [memory_gib(f"dev-work-{n}") for n in (1, 2)] == [3, 3]
    assert_converged(project, control=[1, 3, 4], work=[1, 2])


def test_a_rollout_killed_half_way_is_undone_when_the_config_is_reverted(project):
    project.set("pools.work.memory", "4Gi")
    kill_at(project, "dev-work-2: restarting")
    assert memory_gib("dev-work-1") == 4
    project.set("pools.work.memory", "3Gi")
    up(project)
    assert [memory_gib(f"dev-work-{n}") for n in (1, 2)] == [3, 3]
    assert_converged(project, control=[1, 3, 4], work=[1, 2])


def test_labels_and_taints_come_and_go_with_no_restart(project):
    before = containers()
    project.kubectl("label", "node", "dev-work-1", "by=hand")
    project.set("pools.work.labels", {"tier": "fast"})
    project.set("pools.work.taints", ["gpu=true:PreferNoSchedule"])
    up(project)
    node = nodes(project)["dev-work-1"]
    assert node["metadata"]["labels"]["tier"] == "fast"
    assert node["spec"]["taints"] == [{"key": "gpu", "value": "true", "effect": "PreferNoSchedule"}]
    project.unset("pools.work.labels")
    project.unset("pools.work.taints")
    up(project)
    node = nodes(project)["dev-work-1"]
    assert ("tier" in node["metadata"]["labels"], node["metadata"]["labels"]["by"]) == (False, "hand")
    assert "taints" not in node["spec"]
    assert containers() == before
    project.assert_no_changes()


def test_a_machine_deleted_behind_our_back_rejoins_and_a_live_worker_is_rebuilt(project):
    before = containers()
    cluster.docker("rm", "--force", "dev-control-3")
    up(project, "--refresh")
    project.set(("pools", "work", "nodes", "dev-work-2"), {"generation": 2})
    assert events(up(project), "draining|joined") == [("dev-work-2", "draining"), ("dev-work-2", "joined")]
    assert sorted(name for name, now in containers().items() if now != before[name]) == ["dev-control-3", "dev-work-2"]
    assert_converged(project, control=[1, 3, 4], work=[1, 2])


def test_a_missing_control_plane_joins_before_another_is_rebuilt(project):
    cluster.docker("rm", "--force", "dev-control-4")
    project.set(("pools", "control", "nodes", "dev-control-3"), {"generation": 2})
    assert events(up(project, "--refresh"), "removed from etcd|joined") == [
        (f"dev-control-{n}", event) for n in (4, 3) for event in ("removed from etcd", "joined")
    ]
    assert_converged(project, control=[1, 3, 4], work=[1, 2])
    project.unset(("pools", "control", "nodes", "dev-control-3"))  # with the next test's count


def test_control_planes_shrink_to_one(project):
    project.set("pools.control.count", 1)
    project.unset(("pools", "control", "nodes", "dev-control-2"))
    up(project)
    assert_converged(project, control=[1], work=[1, 2])


def test_certificates_that_are_due_are_renewed_and_no_machine_is_replaced(project):
    def lasts(days):
        check = f"openssl x509 -in /etc/kubernetes/pki/apiserver.crt -checkend {days * 86400} >/dev/null; echo $?"
        return cluster.docker("exec", "dev-control-1", "sh", "-c", check) == "0"

    pki = "cd /etc/kubernetes/pki && openssl x509 -in apiserver.crt -CA ca.crt -CAkey ca.key -days 30 -out short"
    cluster.docker("exec", "dev-control-1", "sh", "-c", f"{pki} && mv short apiserver.crt")
    assert not lasts(60)
    project.expire_certificates()
    before, kubeconfig = containers(), project.outputs()["kubeconfig"]

    up(project, "--refresh")
    assert lasts(300)
    assert project.outputs()["kubeconfig"] != kubeconfig
    assert containers() == before
    assert_converged(project, control=[1], work=[1, 2])


def test_departing_control_planes_are_started_when_etcd_needs_their_votes(project):
    project.set("pools.control.count", 3)
    up(project)
    cluster.docker("kill", "dev-control-2", "dev-control-3")
    cluster.docker("restart", "dev-control-1")  # an API server that starts without etcd comes back in stages
    project.set("pools.control.count", 1)
    assert "dev-control-2: powering on" in up(project, "--refresh")
    assert_converged(project, control=[1], work=[1, 2])
