"""One round on the Docker back end: Kubewright beside its baselines."""

import itertools
import subprocess
import time
from pathlib import Path

from kubewright.tools import node_image
from tests.docker import cluster
from tests.lab import Project

BY_HAND = Path(__file__).with_name("by_hand.sh")


def timed(work, *arguments):
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def by_hand(mode):
    size = ["--cpus=2", "--memory=2g", *(f"--volume={path}" for path in node_image.VOLUMES)]
    command = ["bash", BY_HAND, mode, *size, *node_image.run_flags(), node_image.ensure("1.34.3")]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr


def remove_by_hand():
    cluster.docker("rm", "--force", "--volumes", *cluster.containers())
    cluster.docker("network", "rm", "hand")


def longest_gap(project):
    project.set("pools.control.memory", "3Gi")
    with cluster.writing(project) as writer:
        project.up("--skip-preview")
    return max(later - earlier for earlier, later in itertools.pairwise(writer.acknowledged.values()))


def one_round(folder):
    node_image.ensure("1.34.3")
    figures = {"parallel": timed(by_hand, "parallel"), "remove": timed(remove_by_hand)}
    figures["serial"] = timed(by_hand, "serial")
    remove_by_hand()

    empty = Project(folder / "empty", {}, program="import pulumi\n")
    empty.up()
    project = cluster.dev(folder / "dev", control=3)
    project.pulumi("stack")  # makes it, which `make setup` does for a user
    figures["up"] = timed(project.up, "--skip-preview")
    # Both beside the running cluster, which takes its share of the cores.
    figures["empty preview"] = timed(empty.preview, "--expect-no-changes")
    figures["preview"] = timed(project.preview, "--expect-no-changes")
    figures["gap"] = longest_gap(project)
    project.assert_no_changes()
    figures["destroy"] = timed(project.destroy)
    figures["empty destroy"] = timed(empty.destroy)
    cluster.assert_nothing_left()
    return figures
