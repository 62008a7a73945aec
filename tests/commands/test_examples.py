"""Every example stack under the real engine, with only the hypervisor and the charts pointed at the lab."""

import shutil

import pytest

from kubewright.model.load import parse
from kubewright.tools.project_files import read_config
from tests.addons import charts
from tests.lab import Project
from tests.libvirt.daemon import Libvirtd
from tests.libvirt.stacks import idle_image
from tests.model.samples import ROOT
from tests.proxmox.double import TOKEN

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "stacks/examples"


@pytest.fixture(scope="module")
def host(lab, tmp_path_factory):
    with Libvirtd(tmp_path_factory.mktemp("libvirtd")) as daemon:
        yield daemon


def project_of(path, host, folder):
    project = Project(folder, path, stack=path.name.split(".")[1])
    if (named := EXAMPLES / project.stack).exists():
        shutil.copytree(named, folder / named.name)
    project.env["PROXMOX_VE_API_TOKEN"] = TOKEN
    if "libvirt" in project.config:
        project.set("libvirt.hosts.local", host.uri)
    return project


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("Pulumi.*.yaml")), ids=lambda path: path.name)
def test_an_example_previews_all_of_its_nodes(host, tmp_path, path):
    project = project_of(path, host, tmp_path)
    plan = parse(read_config(project.stack_file), project.stack)
    keys = {"proxmox-csi-plugin": "csi", "metrics-server": "metricsServer"}
    for chart in (each.chart for each in plan.addons.releases().values() if each.chart in charts.UPSTREAM):
        project.set(f"addons.{keys.get(chart, chart)}.chart", charts.real_or_small(chart))
    for name in plan.addons.charts:
        project.set(f"addons.charts.{name}.chart", str(charts.SMALL))
        for key in ("repo", "version"):
            project.unset(f"addons.charts.{name}.{key}")
    shown = project.preview().stdout
    assert [node.name for node in plan.nodes if f" {node.name} create" not in shown] == []


def test_talos_on_libvirt_gets_its_machines_with_no_config_in_their_seed(host, tmp_path):
    project = project_of(EXAMPLES / "Pulumi.libvirt-talos.yaml", host, tmp_path)
    project.set("cluster.image.path", str(idle_image(tmp_path / "talos.qcow2")))
    project.set("network.cni", "none")
    project.up_without_steps()
    assert len(host.domains()) == 3
    seeds = [(host.pool_folder / name).read_bytes() for name in host.volumes() if name.endswith(".iso")]
    assert [b"10.213.10." in seed and b"PRIVATE KEY" not in seed for seed in seeds] == [True] * 3
    project.assert_no_changes(refresh=True)
