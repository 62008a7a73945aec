"""`kubewright render` with no state."""

import subprocess
import sys

import pytest
import yaml

from kubewright.model.placeholders import PLACEHOLDER
from kubewright.operations.distributions.talos.machine_config import MachineConfig
from tests.proxmox.bench import LINUX, TALOS, edited

SECURE = {"secure": "v1:AAAA:BBBB"}


@pytest.fixture
def render(tmp_path):
    def run(config, *flags, status=0):
        file = tmp_path / "Pulumi.lab.yaml"
        file.write_text(yaml.safe_dump({"config": {f"kubewright:{key}": value for key, value in config.items()}}))
        command = [sys.executable, "-c", "from kubewright.operations.cli.main import main; main()", "render", file]
        done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_talos_has_the_same_placeholders_each_time(render):
    patches = [SECURE, {"machine": {"env": {"A": SECURE, "B": "clear"}}}]
    mirrors = {"docker.io": [SECURE]}
    config = edited(TALOS, {"cluster.talos.patches": patches, "cluster.registryMirrors": mirrors})
    text = render(config, "--node", "lab-control-1")
    assert text == render(config, "--node", "lab-control-1")
    shown = MachineConfig(text)
    assert shown.at("machine.env") == {"A": PLACEHOLDER, "B": "clear"}
    keys = ["machine.ca.key", "machine.token", "cluster.ca.crt", "cluster.secretboxEncryptionSecret", "cluster.secret"]
    assert {shown.at(key) for key in keys} == {PLACEHOLDER}
    assert shown.sections["HostnameConfig"]["hostname"] == "lab-control-1"


def test_kubeadm_ends_with_the_cloud_config(render):
    config = edited(LINUX, {"cluster.cloudInit": {"password": SECURE, "timezone": "UTC"}})
    *documents, seed = yaml.safe_load_all(render(config, "--node", "lab-control-1"))
    kinds = [document["kind"].removesuffix("Configuration") for document in documents]
    assert kinds == ["Init", "Cluster", "KubeProxy", "Join", "Kubelet"]
    assert {seed["password"], *seed["ssh_keys"].values(), *seed["ssh_authorized_keys"]} == {PLACEHOLDER}
    assert (seed["hostname"], seed["timezone"]) == ("lab-control-1", "UTC")


def test_an_addon_starts_with_its_values(render):
    config = edited(TALOS, {"addons.cilium.values": {"a": SECURE}, "network.loadBalancers": ["192.0.2.200/30"]})
    values, *objects = yaml.safe_load_all(render(config, "--addon", "cilium"))
    assert values["a"] == PLACEHOLDER
    assert "CiliumLoadBalancerIPPool" in [each["kind"] for each in objects]


def test_mistakes_get_one_message(render):
    assert "--node: lab-wrok-1 is not a node of this stack" in render(TALOS, "--node", "lab-wrok-1", status=1)
    assert "either --node or --addon" in render(TALOS, status=2)
    assert "needs --stack" in render(TALOS, "--node", "lab-work-1", "--show-secrets", status=2)
