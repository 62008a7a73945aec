"""What only VMs run. No NFS runs here, so this shows that the scripts are shell, and who mounts what from whom."""

import subprocess

import pytest

from kubewright.model.slurm_conf import Roster
from kubewright.operations.distributions.slurm import folders, settings, software
from tests.slurm.test_model import ANN, GPUS, SHARE, plan
from tests.talos.jobs import identity

FULL = ANN | SHARE | {"pools.zeta": GPUS, "pools.control.count": 2, "cluster.slurm.shared": "/home"}


def shell(script, *flags, **more):
    return subprocess.run(["/bin/sh", *flags], input=script, capture_output=True, text=True, **more)


@pytest.mark.parametrize("edits", [{}, FULL], ids=["plain", "full"])
def test_every_script_is_shell(edits):
    made = plan(edits)
    for node in made.nodes:
        scripts = [each.script for each in settings.for_member(made, node, Roster().following(made), identity())]
        scripts += [software.install(node), settings.faults(made, node), folders.mount_shared(made, node)]
        assert [shell(each, "-n").stderr for each in scripts] == [""] * len(scripts)


def test_the_first_controller_exports_to_the_other_nodes_alone():
    made = plan(FULL)
    head, *others = made.nodes
    exported = folders.prepare_shared(made, head, Roster().following(made))
    assert [word.partition("(")[0] for word in exported.split() if "(rw," in word] == [n.address for n in others]
    assert "mount -t nfs" not in folders.mount_shared(made, head)
    assert all("192.0.2.11:/home /home;" in folders.mount_shared(made, node) for node in others)


def test_a_preinstalled_image_that_lacks_a_package_is_told_which():
    node = plan({"cluster.image.preinstalled": True}).workers[0]
    done = shell(software.install(node), env={"PATH": "/nonexistent"})
    assert done.returncode == 1
    assert "lacks slurmd slurm-client munge;" in done.stderr
