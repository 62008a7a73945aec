"""One round on the Docker back end: Kubewright beside its baselines."""

import itertools
import subprocess
import time
from pathlib import Path

from kubewright.tools import node_image
from tests.docker import cluster
from tests.lab import Project

BY_HAND = Path(__file__).with_name("by_hand.sh")
EMPTY = "import pulumi\n"


def timed(work, *arguments):
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def by_hand(verb):
    size = ["--cpus=2", "--memory=2g", *(f"--volume={path}" for path in node_image.VOLUMES)]
    command = ["bash", BY_HAND, verb, *size, *node_image.run_flags(), node_image.ensure("1.34.3")]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr


def remove_by_hand():
    cluster.docker("rm", "--force", "--volumes", *cluster.containers())
    cluster.docker("network", "rm", "hand")


def _by_hand(rebuild):
    figures = {"hand up": timed(by_hand, "up"), "hand add": timed(by_hand, "add")}
    by_hand("remove")
    if rebuild:
        figures["hand rebuild"] = timed(by_hand, "rebuild")
    return figures | {"hand destroy": timed(remove_by_hand)}


def _rebuild(project):
    project.set("pools.control.generation", 2)
    project.set("pools.work.generation", 2)
    with cluster.writing(project) as writer:
        seconds = timed(project.up, "--skip-preview")
    moments = sorted(writer.acknowledged.values())
    return {"rebuild": seconds, "gap": max(later - earlier for earlier, later in itertools.pairwise(moments))}


def one_round(folder, rebuild):
    node_image.ensure("1.34.3")
    figures = _by_hand(rebuild)
    empty = Project(folder / "empty", {}, program=EMPTY)
    empty.up()
    project = cluster.dev(folder / "dev", control=3)
    project.pulumi("stack")  # makes it, which `make setup` does for a user
    figures["up"] = timed(project.up, "--skip-preview")

    project.set("pools.work.count", 3)
    figures["add"] = timed(project.up, "--skip-preview")
    project.set("pools.work.count", 2)
    project.up("--skip-preview")
    # All beside the running cluster, which takes its share of the cores.
    figures["empty up"] = timed(empty.up, "--skip-preview")
    figures["empty preview"] = timed(empty.preview, "--expect-no-changes")
    figures["preview"] = timed(project.preview, "--expect-no-changes")
    if rebuild:
        figures |= _rebuild(project)
        project.assert_no_changes()
    figures["destroy"] = timed(project.destroy)
    figures["empty destroy"] = timed(empty.destroy)
    cluster.assert_nothing_left()
    return figures
