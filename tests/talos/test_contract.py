"""What the double promises about Talos, asked through talosctl alone.

By default this runs against the double. With KUBEWRIGHT_TALOS naming a talosconfig, it runs against that file's one
node: the sole, bootstrapped control plane of a scratch cluster, on a disk from an Image Factory image. It breaks and
mends that node's kubelet and static pods. The lab has no route out, so leave it aside:

    KUBEWRIGHT_TALOS=scratch/talosconfig .venv/bin/python -m pytest tests/talos/test_contract.py
"""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from kubewright.operations.distributions.talos.api import talosconfig
from tests.lab import wait_for
from tests.talos.jobs import identity
from tests.talos.rack import Rack

pytestmark = pytest.mark.slow
PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


class Node:
    def __init__(self, *flags):
        self._flags = flags

    def run(self, *arguments, stdin="", check=True):
        command = ["talosctl", *self._flags, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), done.stderr
        return done

    def get(self, kind):
        found = yaml.safe_load_all(self.run("get", kind, "--output=yaml").stdout)
        return {each["metadata"]["id"]: each for each in found if each}

    def config(self):
        text = self.run("get", "machineconfig", "--output=json").stdout
        resources = json.loads("[" + re.sub(r"^}\n{", "},{", text, flags=re.MULTILINE) + "]")
        return next(each["spec"] for each in resources if each["metadata"]["id"] == "v1alpha1")

    def apply(self, text, *flags, check=True):
        return self.run("apply-config", "--mode=no-reboot", "--file=/dev/stdin", *flags, stdin=text, check=check)

    def ready(self):
        """By static pod, as far as Talos has a status."""
        found = {
            name: each["spec"].get("containerStatuses", [{}]) for name, each in self.get("staticpodstatus").items()
        }
        return {pod: each[0].get("ready") for pod in PODS for name, each in found.items() if f"/{pod}-" in name}

    def kubelet_is_healthy(self):
        return self.get("services").get("kubelet", {}).get("spec", {}).get("healthy", False)

    def await_health(self):
        wait_for(lambda: self.kubelet_is_healthy() and self.ready() == dict.fromkeys(PODS, True), "health", 300)

    @contextmanager
    def patched(self, patch):
        before = self.config()
        self.apply(before, f"--config-patch={json.dumps(patch)}")
        try:
            yield
        finally:
            self.apply(before)
            self.await_health()


@pytest.fixture(scope="module")
def double(lab, tmp_path_factory):
    edits = {"network.cni": "none", "pools.work": None}
    with Rack(folder := tmp_path_factory.mktemp("rack"), edits) as rack:
        rack.power_on("lab-control-1")
        talos, node = rack.plan("lab-control-1")
        talos.bootstrap(node, None)
        (folder / "talosconfig").write_text(talosconfig(identity()).text)
        yield Node(f"--talosconfig={folder / 'talosconfig'}", f"--endpoints={node.address}", f"--nodes={node.address}")


@pytest.fixture(scope="module")
def node(request):
    given = os.environ.get("KUBEWRIGHT_TALOS")
    node = Node(f"--talosconfig={given}") if given else request.getfixturevalue("double")
    node.await_health()
    return node


def test_the_boot_disk_has_a_gap_and_ends_with_ephemeral(node):
    volumes = {name: each["spec"] for name, each in node.get("discoveredvolumes").items()}
    [last] = [each for each in volumes.values() if each.get("partition_label") == "EPHEMERAL"]
    disk = volumes[last["parent"]]["size"]
    used = sum(each["size"] for each in volumes.values() if each.get("parent") == last["parent"])
    assert disk - used > 1 << 30
    assert 0 <= disk - (last["offset"] + last["size"]) < 512 << 20


def test_only_before_1_14_is_a_config_refused_that_needs_a_reboot(node):
    tag = json.loads(node.run("version", "--json").stdout)["version"]["tag"]
    done = node.apply(node.config(), '--config-patch={"machine": {"env": {"A": "b"}}}', "--dry-run", check=False)
    assert ("immediate mode" in done.stderr) is (int(tag.split(".")[1]) < 14)


def test_a_sole_etcd_member_leads_and_cannot_forfeit(node):
    [identifier] = re.findall(r"\b[0-9a-f]{16}\b", node.run("etcd", "members").stdout)
    assert re.findall(r"\b[0-9a-f]{16}\b", node.run("etcd", "status").stdout) == [identifier] * 2
    assert "only one member" in node.run("etcd", "forfeit-leadership", check=False).stderr


def test_a_snapshot_ends_with_its_hash(node, tmp_path):
    node.run("etcd", "snapshot", tmp_path / "etcd.db")
    assert (tmp_path / "etcd.db").stat().st_size % 512 == 32


def test_a_mistyped_kubelet_flag_is_accepted_and_takes_the_pods_statuses_away(node):
    with node.patched({"machine": {"kubelet": {"extraArgs": {"max-podz": "1"}}}}):
        wait_for(lambda: not node.kubelet_is_healthy() and not node.ready(), "the kubelet to fail")
        wait_for(lambda: "unknown flag: --max-podz" in node.run("logs", "kubelet", "--tail=400").stdout, "its log")


def test_a_flag_that_talos_keeps_to_itself_is_accepted_and_never_passed_on(node):
    before = node.get("kubeletspecs")["kubelet"]["metadata"]["version"]
    with node.patched({"machine": {"kubelet": {"extraArgs": {"cert-dir": "/var/a"}}}}):
        wait_for(lambda: "cert-dir" in node.run("logs", "controller-runtime", "--tail=50").stdout, "its log")
        assert node.get("kubeletspecs")["kubelet"]["metadata"]["version"] == before


def test_a_mistyped_controller_manager_flag_is_accepted_and_its_pod_is_not_ready(node):
    with node.patched({"cluster": {"controllerManager": {"extraArgs": {"concurrent-gc-syncz": "1"}}}}):
        wait_for(lambda: node.ready().get("kube-controller-manager") is False, "the pod to fail")


def test_a_scheduler_flag_gives_the_api_server_a_new_pod(node):
    def annotations():
        return node.get("staticpods")["kube-apiserver"]["spec"]["metadata"]["annotations"]

    before = annotations()
    with node.patched({"cluster": {"scheduler": {"extraArgs": {"v": "1"}}}}):
        wait_for(lambda: annotations() != before, "a new spec for the API server")
