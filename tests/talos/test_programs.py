"""Patch files and the site's passwords in programs on the real engine."""

import pytest
import yaml

from tests.components.test_machine_config import cluster_on, example, shown_changes
from tests.lab import Project
from tests.proxmox.bench import TALOS, edited
from tests.proxmox.double import Pve

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("lab")]
OPERATION = {"op": "add", "path": "/machine/sysctls", "value": {"vm.nr_hugepages": "1024"}}


def test_a_move_into_a_file_previews_as_nothing_and_passwords_are_never_shown(tmp_path):
    site = {"cluster.registryCredentials": {"quay.io": {"username": "me"}}}
    password = ("cluster", "registryCredentials", "quay.io", "password")
    with Pve(tmp_path / "pve") as pve:
        project = cluster_on(pve, tmp_path, edited(TALOS, site | {"pools.work.talos": {"patches": [[OPERATION]]}}))
        project.set_secret("cluster.proxy.url", "http://me:hunter2@192.0.2.3:3128")
        project.set_secret(password, "hunter3")
        project.up_without_steps()
        (file := project.folder / "work.yaml").write_text(f"# for the database\n{yaml.safe_dump([OPERATION])}")
        project.config["pools"]["work"]["talos"]["patches"] = ["@work.yaml"]
        project.assert_no_changes()

        file.write_text(file.read_text().replace("1024", "2048"))
        project.set_secret(password, "hunter4")
        assert shown_changes(project)["cluster-work"] == ["- vm.nr_hugepages: '1024'", "+ vm.nr_hugepages: '2048'"]
        assert "hunter" not in project.pulumi("stack", "export").stdout + project.log


def test_the_component_alone_reads_a_file(tmp_path):
    program = example("talos").replace('{"machine": {"install": {"disk": "/dev/sda"}}}', '"@all.yaml"')
    project = Project(tmp_path / "project", {}, program=program)
    (project.folder / "all.yaml").write_text(yaml.safe_dump([OPERATION]))
    project.up("--skip-preview")
    assert (
        next(yaml.safe_load_all(project.outputs()["configs"]["lab-work-1"]))["machine"]["sysctls"] == OPERATION["value"]
    )
