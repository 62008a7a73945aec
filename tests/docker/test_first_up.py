"""One dev cluster from its troubled birth to its destruction. Each test goes on from the one before."""

import json
import re
import shutil

import pytest
import yaml

from kubewright.model.history import read_history
from kubewright.model.plan import Addons, Cilium
from kubewright.operations.distributions.kubeadm import layout
from kubewright.operations.steps.live import Live
from kubewright.operations.steps.workloads import cni_faults, workloads
from kubewright.tools import node_image
from tests.docker import cluster
from tests.docker.cluster import assert_converged, containers, kill_at
from tests.lab import Project, wait_for
from tests.lab.processes import kubectl

KUBELET_VERSION = ("exec", "dev-control-1", f"{layout.BIN}/kubelet", "--version")
UPGRADING = ("exec", "dev-control-1", "sh", "-c", f"ls {layout.UPGRADING} || true")


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    return cluster.upgradable(tmp_path_factory.mktemp("dev"))


def test_a_strangers_container_of_the_same_name_is_refused_and_left_alone(project):
    stranger = cluster.docker("create", "--name=dev-work-2", node_image.ensure("1.33.4"))
    done = project.up("--skip-preview", check=False)
    assert done.returncode != 0
    assert "dev-work-2: a container of that name exists and is not this cluster's" in done.stdout
    assert "Traceback" not in done.stdout
    assert [container for container, _ in containers().values()] == [stranger]
    cluster.docker("rm", stranger)


def test_up_finishes_after_being_stopped_in_creation_bootstrap_and_join(project):
    project.set("pools.work.memory", "3Gi")
    with project.start_up() as run:
        run.wait_until(containers, "the first container")
        run.kill()
        run.wait()
    project.pulumi("cancel", "--yes")
    kill_at(project, "starting the cluster")
    project.unset("pools.work.memory")
    with project.start_up() as run:
        run.wait_for_output(r"dev-work-\d: joining")
        run.interrupt()
        assert run.wait() != 0
    assert "restarting: memory 3072 -> 2048 MiB" in run.output
    project.up("--skip-preview")
    assert_converged(project, control=[1], work=[1, 2])


def test_a_worker_has_the_folder_that_its_kubelet_watches(project):
    config = yaml.safe_load(cluster.docker("exec", "dev-work-1", "cat", "/var/lib/kubelet/config.yaml"))
    assert cluster.docker("exec", "dev-work-1", "stat", "--format=%F", config["staticPodPath"]) == "directory"


def test_a_minor_upgrade_keeps_every_machine_and_every_write(project):
    def api_server():
        return cluster.docker("exec", "dev-control-1", "sh", "-c", "pidof kube-apiserver || true")

    before = containers()
    project.set("cluster.kubernetesVersion", "1.34.3")
    with cluster.writing(project), project.start_up() as run:
        run.wait_until(lambda: "v1.34.3" in cluster.docker(*KUBELET_VERSION), "the new kubelet", 600)
        run.wait_until(lambda: cluster.docker(*UPGRADING) == "", "the end of the control plane's upgrade")
        serving = api_server()
        assert run.wait() == 0, run.output
    assert api_server() == serving, "it restarted after its upgrade had ended"
    output = run.output
    assert [name for name, _ in cluster.events(output, "changing")] == sorted(before)
    assert containers() == before
    cluster.assert_version(project, "v1.34.3")
    assert_converged(project, control=[1], work=[1, 2])


def test_a_pod_reaches_a_service_on_another_node_by_name(project):
    serve = "mkdir /tmp/www; echo hello from $HOSTNAME >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www"
    cluster.deploy(project, "web", script=serve, nodeName="dev-work-1")
    project.kubectl("expose", "deployment/web", "--port=80", "--target-port=8080")
    cluster.deploy(project, "client", nodeName="dev-work-2")

    def answer():
        url = "http://web.default.svc.cluster.local"
        return project.kubectl("exec", "deployment/client", "--", "wget", "-qO-", url, check=False)

    wait_for(lambda: "hello from web-" in answer(), "the Service's answer")
    project.kubectl("delete", "deployment", "web", "client")


def test_secrets_are_encrypted_at_rest(project):
    project.kubectl("create", "secret", "generic", "sample", "--from-literal=text=never-on-disk")
    project.kubectl("create", "configmap", "sample", "--from-literal=text=plain-on-disk")
    search = "for text in never-on-disk plain-on-disk; do grep -rqs $text /var/lib/etcd && echo $text; done; true"
    assert cluster.docker("exec", "dev-control-1", "sh", "-c", search) == "plain-on-disk"


def test_preview_is_empty_after_a_refresh_and_from_another_path(project, tmp_path):
    project.assert_no_changes(refresh=True)
    shutil.copytree(project.folder, tmp_path / "elsewhere")
    Project(tmp_path / "elsewhere", project.config).assert_no_changes()


def test_doctor_and_status_find_nothing_wrong(project):
    assert project.kubewright("doctor").stdout.endswith("dev: ready for `pulumi up`\n")
    shown = project.kubewright("status", "--strict").stdout
    assert re.search(r"dev-control-1 +control-plane +10.213.7.11 +v1.34.3.* leader +10.213.7.10 +ok", shown)
    assert re.search(r"\ncoredns +ok\n", shown)
    assert re.search(r"\nAPI server on dev-control-1 +20", shown)


def test_status_tells_drift_from_ill_health_and_repair_corrects_it_and_a_reset_worker(project):
    cluster.docker("update", "--memory=3g", "--memory-swap=3g", "dev-work-1")
    report = json.loads(project.kubewright("status", "--json").stdout)
    assert (report["healthy"], report["drift"]) == (True, ["dev-work-1: memory 3072 -> 2048 MiB"])
    assert project.kubewright("status", "--strict", check=False).returncode == 1
    cluster.docker("exec", "dev-work-2", "sh", "-lc", "kubeadm reset --force")
    project.kubewright("repair", "--yes")
    project.kubewright("status", "--strict")
    assert_converged(project, control=[1], work=[1, 2])


def test_a_failed_rollout_of_one_replica_and_a_dead_network_agent_are_seen(project):
    """Real controllers and kubelets, on a release that has Cilium's name and none of its pods."""
    live = Live(read_history(project.resources()).job)
    live.plan = live.plan.model_copy(update={"addons": Addons(cilium=Cilium(chart="cilium", namespace="default"))})
    names = ["dev-work-1", "dev-work-2"]
    assert set(cni_faults(live, names)) == set(names)

    def release(kind, ready, **more):
        spec = cluster.pod_spec("sleep 100000", **more)
        spec["containers"][0] |= {
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "readinessProbe": {"exec": {"command": ["sh", "-c", ready]}, "periodSeconds": 1},
        }
        notes = {"meta.helm.sh/release-name": "cilium", "meta.helm.sh/release-namespace": "default"}
        labels = {"app": kind}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
        metadata = {"name": "agent", "annotations": notes}
        cluster.apply(project, {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})

    def lags():
        return [lag for _, lag in workloads(live) if lag.startswith("deployment default/")]

    release("DaemonSet", "test $NODE != dev-work-2")
    release("Deployment", "true")
    wait_for(lambda: list(cni_faults(live, names)) == ["dev-work-2"] and not lags(), "all but one agent")
    release("Deployment", "false")
    wait_for(lambda: lags() == ["deployment default/agent still runs pods of its previous version"], "the lag")
    project.kubectl("delete", "daemonset/agent", "deployment/agent")


def test_kubeconfig_ssh_and_ansible_reach_the_cluster(project, tmp_path):
    project.kubewright("kubeconfig", "--merge", path := tmp_path / "config")
    assert "dev-work-2" in kubectl(path, "get", "nodes")
    assert project.kubewright("ssh", "work-1", "uname", "-n").stdout == "dev-work-1\n"
    assert project.kubewright("ssh", "dev-work-2", "-s", "dev", "--", "exit 7", check=False).returncode == 7
    assert cluster.pinged(project.kubewright("inventory").stdout, tmp_path, "k8s_cluster") == sorted(containers())


def test_raising_a_count_adds_nodes_and_touches_no_other(project):
    before = containers()
    project.set("pools.control.count", 3)
    project.set("pools.work.labels", {"example.org/fast": True})
    with cluster.writing(project):
        done = project.up()
    assert "dev-control-3" in done.stdout
    assert before.items() < containers().items()
    assert_converged(project, control=[1, 2, 3], work=[1, 2])
    assert cluster.nodes(project)["dev-work-1"]["metadata"]["labels"]["example.org/fast"] == "true"


def test_one_up_rebuilds_every_node_with_no_write_lost_and_no_gap_in_the_api(project):
    before = containers()
    order = [*(f"dev-control-{n}" for n in (1, 2, 3)), "dev-work-1", "dev-work-2"]
    project.set("pools.control.generation", 2)
    project.set("pools.work.generation", 2)
    with cluster.writing(project) as writer:
        output = project.up("--skip-preview").stdout
        gap, meanwhile = writer.longest_gap()
    announced = [("1-3", "dev-control-{1..3}"), ("4-5", "dev-work-{1,2}")]
    assert re.findall(r"waves (\S+) +rebuild +(\S+)", output)[:2] == announced
    turn = ("draining", "Node deleted", "joined", "rebuilt")
    assert cluster.events(output, "|".join(turn)) == [(name, event) for name in order for event in turn]
    assert not {made for made, _ in before.values()} & {made for made, _ in containers().values()}
    assert_converged(project, control=[1, 2, 3], work=[1, 2])
    assert gap <= 2, meanwhile


def test_replace_cannot_delete_a_live_member(project):
    before = containers()
    done = project.up("--skip-preview", "--replace", "**Container::dev-work-1", check=False)
    assert done.returncode != 0
    assert "dev-work-1: refusing to delete its machine, because it is still a member" in done.stdout
    assert containers() == before
    project.assert_no_changes()


def test_the_api_outlives_the_vips_holder(project):
    with cluster.writing(project) as writer:
        (holder,) = cluster.vip_holders()
        cluster.docker("kill", holder)
        writer.await_write()
        assert len(cluster.vip_holders()) == 1


def test_status_names_the_dead_node_and_the_vips_new_holder(project):
    done = project.kubewright("status", "--json", check=False)
    report = json.loads(done.stdout)
    (dead,) = [node for node in report["nodes"] if not node["healthy"]]
    assert (done.returncode, dead["problem"]) == (1, "powered off")
    assert [member["name"] for member in report["etcd"] if not member["healthy"]] == [dead["name"]]
    assert [report["vip"]["holder"]] == cluster.vip_holders()


def test_with_one_control_plane_down_no_other_is_disrupted(project):
    before = containers()
    project.set("pools.control.memory", "3Gi")
    done = project.up("--skip-preview", check=False)
    assert done.returncode != 0
    assert "refusing to disrupt, because dev-control-" in done.stdout
    assert containers() == before
    assert not any(node["spec"].get("unschedulable") for node in cluster.nodes(project).values())


def test_refresh_starts_a_stopped_machine_and_a_worker_leaves_in_the_same_run(project):
    before = containers()
    project.unset("pools.control.memory")
    project.set("pools.work.count", 1)
    project.up("--skip-preview", "--refresh")
    assert [name for name, (made, _) in containers().items() if made != before[name][0]] == []
    assert_converged(project, control=[1, 2, 3], work=[1])
    assert not [each["urn"] for each in project.resources() if re.search("take-out|rejoin", each["urn"])]


def test_no_secret_is_in_the_logs_or_in_clear_in_the_state(project):
    cluster.assert_no_secrets(project)


def test_preview_is_empty_and_destroy_works_with_every_node_dead(project):
    live = Live(read_history(project.resources()).job)
    live.hypervisor.stop(live.plan.node("dev-work-1"))
    assert live.powered_off() >= {"dev-work-1"}
    cluster.docker("kill", *containers().keys() - {"dev-work-1"})
    project.assert_no_changes()
    assert "etcd: has no quorum" in project.kubewright("status", "--json", check=False).stdout
    project.destroy()
    cluster.assert_nothing_left()
