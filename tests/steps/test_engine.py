"""The waves' order on the real engine, with the Proxmox double. The steps only write down that they ran."""

import json
import re

import pytest

from tests.lab import Project
from tests.proxmox.double import Pve
from tests.steps.world import on_proxmox

pytestmark = pytest.mark.slow
RECORDER = """#!/bin/sh
input=$(cat)
[ "$1" = step ] || exit 0
[ "$2" = guard ] && echo "guard $(printf %s "$input" | cut -d '"' -f 4)" >>steps || echo $2 $3 >>steps
[ "$2 $3" != "$STOPS_AT" ] || exit 1
[ "$2" != take-out ] || [ -z "$FIRST" ] || echo "run 99.$3: first in line: $FIRST"
"""


@pytest.fixture
def project(lab, tmp_path):
    config = on_proxmox(hosts=["pve1"], datastore="local-zfs")
    config["cluster"]["image"] = {"url": "https://images.example.org/cloud.img"}
    config["pools"]["control"]["count"] = 1
    config["pools"]["work"]["count"] = 3
    project = Project(tmp_path / "project", config | {"rollout": {"batch": 2}})
    (recorder := tmp_path / "kubewright").write_text(RECORDER)
    recorder.chmod(0o755)
    project.env["PATH"] = f"{tmp_path}:{project.env['PATH']}"
    with Pve(tmp_path / "pve") as pve:
        pve.connect(project)
        yield project


def ran(project, check=True):
    (log := project.folder / "steps").write_text("")
    project.up("--skip-preview", check=check)
    return [line for line in log.read_text().splitlines() if line not in ("prepare", "bootstrap")]


@pytest.mark.parametrize("distribution", ["kubeadm", "none"])
def test_machines_are_replaced_wave_by_wave_and_the_next_run_begins_with_the_one_that_failed(project, distribution):
    def guards(*numbers):
        return [f"guard dev-work-{n}" for n in numbers if distribution == "kubeadm"]

    def births():
        marks = re.findall(r"kubewright:\w+:dev-work-(\d):(\w+)", json.dumps(project.resources()))
        return [birth for _, birth in sorted(set(marks))]

    if distribution == "none":
        project.config["cluster"] = {"distribution": "none", "image": project.config["cluster"]["image"]}
        project.config["network"] = {key: project.config["network"][key] for key in ("subnet", "gateway")}
    ran(project)
    before = births()
    project.set("pools.work.generation", 2)
    project.env |= {"STOPS_AT": "rejoin 1", "FIRST": "dev-work-2"}
    first, *between, last = ran(project, check=False)
    assert (first, sorted(between), last) == ("take-out 1", guards(1, 2), "rejoin 1")
    assert [was == now for was, now in zip(before, births(), strict=True)] == [False, False, True]

    project.unset("pools.work.generation")
    project.env |= {"STOPS_AT": "", "FIRST": ""}
    assert re.search(r"wave 1 +rebuild +dev-work-2", project.preview().stdout)
    waves = ["take-out 1", *guards(2), "rejoin 1", "take-out 2", *guards(1), "rejoin 2", "rollout"]
    assert ran(project)[: len(waves)] == waves
    assert births() == before
    project.assert_no_changes()

    project.set("rollout.batch", 1)
    assert not [line for line in ran(project) if re.match("take-out|rejoin|guard", line)]
    assert not [each["urn"] for each in project.resources() if re.search("take-out|rejoin", each["urn"])]
    project.assert_no_changes()
