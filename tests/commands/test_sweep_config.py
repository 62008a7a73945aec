from ipaddress import IPv4Network

import pytest
from omegaconf import OmegaConf

from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from kubewright.model.rules import mistakes
from kubewright.model.stack_file import read_stack_file, respellings
from kubewright.stacks.sweep import throwaway
from kubewright.stacks.sweep_config import stack_config, stack_file
from tests.model import samples
from tests.model.samples import ROOT, STACKS

SPARE = IPv4Network("10.214.3.0/24")


def test_hydras_config_is_resolved_and_gets_addresses():
    config = OmegaConf.load(ROOT / "stacks/examples/hydra/config.yaml")
    config.workers = 2
    plan = parse(stack_config(config.stack, SPARE), "sweep")
    assert [node.address for node in plan.nodes] == ["10.214.3.11", "10.214.3.12", "10.214.3.13"]
    assert plan.endpoint == "https://10.214.3.10:6443"


def test_one_config_serves_both_schedulers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = OmegaConf.to_container(OmegaConf.load(STACKS / "Pulumi.researcher.yaml"))
    config["config"]["kubewright:cluster"]["slurm"] = {"shared": "/shared"}
    kubernetes, slurm = (parse(stack_config(config, SPARE, each), "sweep") for each in ("kubernetes", "slurm"))
    assert (kubernetes.distribution, bool(kubernetes.addons.volcano), kubernetes.slurm) == ("kubeadm", True, None)
    assert (slurm.distribution, slurm.addons.releases(), slurm.slurm.shared) == ("slurm", {}, "/shared")
    assert mistakes(slurm) == []
    machines = [[(n.address, n.cpu, n.bandwidth) for n in plan.nodes] for plan in (kubernetes, slurm)]
    assert machines[0] == machines[1]


@pytest.mark.parametrize(
    ("scheduler", "message"), [("pbs", "use kubernetes or slurm"), ("kubernetes", "needs talos or kubeadm")]
)
def test_a_scheduler_that_the_config_cannot_have_is_refused(scheduler, message):
    with pytest.raises(ConfigError, match=message):
        stack_config({"cluster": {"distribution": "slurm"}}, SPARE, scheduler)


def test_a_whole_stack_file_keeps_its_addresses_and_its_paths_meaning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = OmegaConf.to_container(OmegaConf.load(STACKS / "Pulumi.researcher.yaml"))
    config["config"]["kubewright:addons"]["charts"] = {"mine": {"chart": "./chart"}}
    before = repr(config)
    plan = parse(stack_config(config, SPARE), "sweep")
    assert (plan.nodes[0].address, plan.nodes[0].image.path) == ("192.0.2.11", f"{tmp_path}/result/node.qcow2")
    assert plan.addons.charts["mine"].chart == f"{tmp_path}/chart"
    assert repr(config) == before


def test_an_images_path_keeps_its_meaning_at_every_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = {"profiles.small": "a", "pools.work": "b", "pools.work.nodes.lab-work-2": "c"}
    given = samples.config(samples.LIBVIRT | {f"{level}.image.path": path for level, path in levels.items()})
    plan = parse(stack_config(given, SPARE), "sweep")
    assert [node.image.path for node in plan.nodes[2:]] == [f"{tmp_path}/{path}" for path in levels.values()]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "config: is a list"),
        ({"docker": {}, "pools": 3, "network": "none"}, "pools: "),
        ({"docker": {}, "pools": {"work": {"count": 300}}}, "pools.work.count: 300 more nodes do not fit"),
    ],
)
def test_bad_config_is_refused_before_anything_is_made(config, message, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path))
    with pytest.raises(ConfigError, match=message), throwaway(config):
        pytest.fail("it came up")
    assert list(tmp_path.glob("*/*")) == []


def test_the_stack_file_means_to_pulumi_what_the_experiment_passed():
    config = {"kubewright:addons": {"values": ["12345e6", "08", "2024-1-3", "4Gi", 1.0, 0.5, -3, True]}}
    assert read_stack_file(stack_file(config)) == config
    assert respellings(stack_file(config)) == []
