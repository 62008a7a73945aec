"""Backup, adoption and restore of one real cluster. Each test goes on from the one before."""

import re
import shutil

import pytest

from tests.docker import cluster
from tests.docker.cluster import assert_converged, containers
from tests.lab.namespaces import SCRATCH
from tests.lab.processes import kubectl
from tests.lab.s3 import s3_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(docker, tmp_path_factory):
    project = cluster.dev(tmp_path_factory.mktemp("dev"), work=1)
    project.up("--skip-preview")
    shutil.copy(project.kubeconfig(), project.folder / "old.kubeconfig")
    project.kubectl("create", "secret", "generic", "kept", "--from-literal=text=before")
    cluster.deploy(project, "web")
    project.kubewright("backup", "first.backup")
    return project


@pytest.fixture
def off_site(project, tmp_path):
    with s3_server(tmp_path) as s3:
        project.env |= s3.env
        yield f"s3://{s3.bucket()}/dev/second.backup"


def refused(project, *arguments):
    state, machines = project.state_text(), containers()
    done = project.kubewright(*arguments, check=False)
    assert (done.returncode, project.state_text(), containers()) == (1, state, machines)
    assert "Traceback" not in done.stdout
    return done.stdout


def test_a_trailing_slash_makes_a_folder(project):
    project.kubewright("backup", "new/dir/")
    assert len(list(project.folder.glob("new/dir/dev-*.backup"))) == 1


def test_a_stack_that_has_its_state_is_left_alone(project):
    assert "the stack dev is not empty" in refused(project, "restore", "first.backup")
    assert "its state is not lost" in refused(project, "adopt", "first.backup")


def test_a_restore_can_be_checked_while_the_cluster_runs(project):
    state, machines = project.state_text(), containers()
    assert "dev-control-1 unpacked the snapshot" in project.kubewright("restore", "--check", "first.backup").stdout
    assert (project.state_text(), containers()) == (state, machines)
    version = project.config["cluster"]["kubernetesVersion"]
    for other, refusal in (("1.33.4", "restore at the backup's"), ("1.34.1", "no Docker node image")):
        project.set("cluster.kubernetesVersion", other)
        assert refusal in refused(project, "restore", "--check", "first.backup")
    project.set("cluster.kubernetesVersion", version)


def test_a_bad_backup_and_a_restore_over_live_machines_are_refused(project):
    project.lose_state()
    (project.folder / "wrong").write_text("a wrong guess\n")
    (project.folder / "short.backup").write_bytes((project.folder / "first.backup").read_bytes()[:-1000])
    for verb in ("restore", "adopt"):
        assert "passphrase is wrong" in refused(project, verb, "first.backup", "--passphrase-file=wrong")
        assert "cut short" in refused(project, verb, "short.backup")
    assert "still has machines (dev-control-1, dev-work-1)" in refused(project, "restore", "first.backup")


def test_up_leads_to_adoption_which_restarts_nothing_and_the_cluster_can_grow(project):
    before = containers()
    said = project.up("--skip-preview", check=False).stdout
    assert "dev-control-1, dev-work-1: made by Kubewright" in said
    assert "kubewright adopt" in said
    assert "remove" not in said
    assert "The preview is empty" in project.kubewright("adopt", "first.backup").stdout
    assert containers() == before
    project.assert_no_changes(refresh=True)
    project.set("pools.work.count", 2)
    project.up("--skip-preview")
    assert before.items() < containers().items()
    assert_converged(project, control=[1], work=[1, 2])


def test_an_outdated_backup_adopts_added_and_rebuilt_nodes_too(project):
    project.set(("pools", "work", "nodes", "dev-work-1"), {"generation": 2})
    project.up("--skip-preview")
    before = containers()
    project.lose_state()
    assert "has changed since the backup" in project.kubewright("adopt", "first.backup").stdout
    project.up("--skip-preview")
    assert containers() == before
    assert_converged(project, control=[1], work=[1, 2])


def test_a_restore_brings_back_the_objects_also_when_it_is_killed_once(project, off_site):
    (temporary := SCRATCH / "recovery").mkdir()
    project.env["TMPDIR"] = str(temporary)
    project.kubewright("backup", off_site)
    project.kubewright("backup", "--verify", off_site)
    project.kubectl("create", "configmap", "too-late")
    project.destroy()
    cluster.assert_nothing_left()
    assert "kubewright restore" in refused(project, "adopt", off_site)

    project.set("pools.control.count", 3)
    project.set("pools.work.count", 1)
    with project.start("kubewright", "restore", off_site) as run:
        run.wait_until(containers, "the first container")
        run.kill()
    secret = re.compile(rb"/registry/|client-key-data|PRIVATE KEY")
    assert [path for path in temporary.rglob("*") if path.is_file() and secret.search(path.read_bytes())] == []
    project.pulumi("cancel", "--yes")
    assert "a restore did not finish" in project.up("--skip-preview", check=False).stdout
    project.kubewright("restore", off_site)

    old = project.folder / "old.kubeconfig"
    assert kubectl(old, "get", "secret/kept", "-o", "jsonpath={.data.text}") == "YmVmb3Jl"
    assert kubectl(old, "get", "configmap/too-late", "--ignore-not-found") == ""
    kubectl(old, "rollout", "restart", "deployment/web")
    kubectl(old, "rollout", "status", "deployment/web", "--timeout=180s")
    assert_converged(project, control=[1, 2, 3], work=[1])
    cluster.assert_no_secrets(project)


def test_the_restores_steps_are_harmless_when_they_run_again(project):
    before = {name: node["metadata"]["uid"] for name, node in cluster.nodes(project).items()}
    project.up("--skip-preview", "--replace", "**::cluster-bootstrap")
    assert {name: node["metadata"]["uid"] for name, node in cluster.nodes(project).items()} == before
    project.assert_no_changes()
