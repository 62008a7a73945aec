"""Pulumi converts a value before the program sees it, so only the real engine shows that the file is looked at."""

import pytest

from tests.lab import Project
from tests.proxmox.bench import LINUX, URL, edited


@pytest.mark.slow
def test_preview_refuses_a_misread_value_unless_the_cluster_runs_with_it(pve, tmp_path):
    def refused():
        done = project.preview(check=False)
        assert done.returncode and "Traceback" not in done.stdout
        return done.stdout

    project = Project(tmp_path / "project", edited(LINUX, {"network.cni": "none", "cluster.image.url": URL}), "lab")
    pve.connect(project)
    project.set("pools.work.labels", {"cuda": 12.0})
    project.set("addons.charts.app", {"chart": "./app", "values": {"since": "2024-1-3"}})  # PyYAML writes it bare
    said = refused()
    assert "pools.work.labels.cuda: YAML reads 12.0 as 12; put it in quotes" in said
    assert "addons.charts.app.values.since: YAML reads 2024-1-3 as 2024-01-03 00:00:00 +0000 UTC" in said

    project.unset("addons")
    project.set("pools.work.labels.cuda", 12)  # the state that an earlier release made of 12.0
    project.up_without_steps()
    project.set("pools.work.labels.cuda", 13.0)
    assert "YAML reads 13.0 as 13" in refused()
    project.set("pools.work.labels", {"cuda": 12.0, "rack": "a"})
    assert "warning: pools.work.labels.cuda: YAML reads 12.0 as 12" in project.preview().stdout
    project.unset("pools.work.labels.rack")
    assert "warning: pools.work.labels.cuda: YAML reads 12.0 as 12" in project.preview("--expect-no-changes").stdout
