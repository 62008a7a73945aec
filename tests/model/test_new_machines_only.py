import json

import pytest
import yaml
from click.testing import CliRunner

from kubewright.model.changes import changes, describe, markdown
from kubewright.operations.cli.plan import command
from tests.model.samples import DOCKER, KUBEADM, LIBVIRT, config, plan

IMAGE = {"cluster.image.path": "newer.qcow2"}


def found(start, edits):
    old = plan(start)
    return changes(old, plan(start | edits, old))


@pytest.mark.parametrize(
    ("start", "edits", "subject"),
    [
        (KUBEADM, IMAGE, "image"),
        (KUBEADM, {"cluster.cloudInit": {"runcmd": ["true"]}}, "cloudInit (runcmd)"),
        ({}, {"cluster.talos.factory": "https://example.org"}, "image"),
        (LIBVIRT | {"libvirt.virtualization": "qemu"}, {"libvirt.virtualization": "auto"}, "virtualization"),
    ],
)
def test_an_edit_that_running_machines_do_not_get_is_announced(start, edits, subject):
    result = found(start, edits)
    (line,) = result.unreached
    assert result == []
    assert line.startswith(subject)
    assert "new machines only, not lab-control-1" in line
    assert line in describe(result)
    assert line in markdown(result)


def test_a_containers_disk_is_no_update_and_the_preview_says_why():
    result = found(DOCKER, {"pools.work.disk": "50Gi"})
    assert result == []
    assert result.unreached == ("disk 40Gi -> 50Gi: has no effect on docker, where a container shares its host's disk",)


def test_only_machines_that_stay_are_named():
    edits = {"pools.work.image.path": "b.qcow2", "pools.work.count": 3, "pools.work.nodes.lab-work-1.generation": 2}
    assert describe(found(KUBEADM, edits)).endswith("\nimage: new machines only, not lab-work-2")


def test_an_upgrade_of_talos_is_no_edit_of_the_image():
    assert found({}, {"cluster.talos.version": "1.13.0", "pools.work.talos.extensions": "zfs"}).unreached == ()


def test_the_command_announces_it_and_its_json_has_no_such_action(tmp_path):
    for name, edits in (("old", KUBEADM), ("new", KUBEADM | IMAGE)):
        (tmp_path / name).write_text(yaml.safe_dump({"config": config(edits)}))

    def run(*flags):
        return CliRunner().invoke(command, [str(tmp_path / "new"), "--from", str(tmp_path / "old"), *flags]).stdout

    assert "image: new machines only" in run()
    assert "image: new machines only" in run("--markdown")
    assert json.loads(run("--json"))["changes"] == []
