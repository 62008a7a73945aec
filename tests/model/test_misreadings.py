"""Values that YAML reads otherwise than they were typed."""

import json

import pytest
from click.testing import CliRunner

from kubewright.model.changes import refusals
from kubewright.model.errors import ConfigError
from kubewright.model.load import parse, warnings
from kubewright.model.plan import Plan
from kubewright.model.stack_file import TypedConfig, read_stack_file, respellings
from kubewright.operations.cli import plan as plan_command
from kubewright.operations.cli import validate

FILE = """\
config:
  kubewright:cluster: {distribution: talos, kubernetesVersion: 1.34.3, talos: {version: 1.12.6, patches: [%(patch)s]}}
  kubewright:proxmox: {endpoint: "https://pve.example.org", hosts: [a], datastore: tank, vm: {tags: [%(tag)s]}}
  kubewright:network: {subnet: 192.0.2.0/24, gateway: 192.0.2.1, vlan: %(vlan)s}
  kubewright:pools:
    head: &head {role: control-plane, count: 1, cpu: 2, memory: 4Gi, disk: 20Gi, firstAddress: 192.0.2.11}
    work: {<<: *head, role: worker, count: %(count)s, firstAddress: 192.0.2.21, firstVmId: %(id)s, labels: {%(labels)s}}
  kubewright:addons:
    charts: {app: {chart: ./app, values: {%(values)s}}}
"""
PLAIN = {"patch": "{machine: {}}", "tag": "a", "vlan": "100", "count": "2", "id": "500", "labels": "", "values": ""}


def text(**typed):
    return FILE % (PLAIN | typed)


def plan(previous=None, **typed):
    return parse(TypedConfig(read_stack_file(text(**typed)), respellings(text(**typed))), "lab", previous)


def running(**typed):
    """As a release stored it that knew nothing of the file's text."""
    return Plan.model_validate_json(parse(read_stack_file(text(**typed)), "lab").model_dump_json())


MISREAD = [
    ({"vlan": "0100"}, {"vlan": "0101"}, "network.vlan: YAML reads 0100 as 64; put it in quotes, or write 64 if"),
    ({"count": "010"}, {"count": "011"}, "pools.work.count: YAML reads 010 as 8"),
    ({"labels": "cuda: 12.0"}, {"labels": "cuda: 13.0"}, "pools.work.labels.cuda: YAML reads 12.0 as 12;"),
    ({"labels": "a: 12345e6"}, {"labels": "b: 12345e6"}, "pools.work.labels.a: YAML reads 12345e6 as 12345000000"),
    ({"labels": "pci: 0x10de"}, {"labels": "pci: 0x1002"}, "pools.work.labels.pci: YAML reads 0x10de as 4318"),
    ({"labels": "gpu: True"}, {"labels": "gpu: False"}, "pools.work.labels.gpu: YAML reads True as true"),
    ({"labels": "010: a"}, {"labels": "011: a"}, "pools.work.labels.8: YAML reads 010 as 8"),
    ({"tag": "007"}, {"tag": "006"}, "proxmox.vm.tags[0]: YAML reads 007 as 7"),
    ({"values": "tag: 1.10"}, {"values": "tag: 1.20"}, "addons.charts.app.values.tag: YAML reads 1.10 as 1.1"),
    ({"values": "at: 2024-1-3"}, {"values": "at: 2024-1-4"}, "addons.charts.app.values.at: YAML reads 2024-1-3 as"),
    ({"values": "ids: [1, 08]"}, {"values": "ids: [1, 09]"}, "addons.charts.app.values.ids[1]: YAML reads 08 as 8"),
    (
        {"patch": '"machine: {env: {A: 1.0}}"'},
        {"patch": '"machine: {env: {A: 2.0}}"'},
        "cluster.talos.patches[0].machine.env.A: YAML reads 1.0 as 1",
    ),
]


@pytest.mark.parametrize(("typed", "edited", "expected"), MISREAD)
def test_a_misread_value_is_refused_unless_the_cluster_runs_with_it(typed, edited, expected):
    assert any(each.startswith(expected) for each in refusals(None, plan(**typed)))
    assert any(each.startswith(expected) for each in refusals(running(), plan(running(), **typed)))
    old = running(**typed)
    assert plan(old, **typed).model_dump_json() == old.model_dump_json()
    for elsewhere in ({}, {"count": "3", "tag": "b", "values": "new: 8"}):
        new = plan(old, **elsewhere | typed)
        assert refusals(old, new) == []
        assert any(each.startswith(expected) for each in warnings(new))
    assert any("put it in quotes" in each for each in refusals(old, plan(old, **edited)))


@pytest.mark.parametrize(
    "typed",
    [
        {"vlan": '"0100"', "labels": 'cuda: "12.0", rack: 10, gpu: true, empty: '},
        {"vlan": "007", "count": "2.0", "id": "1_000"},
        {"values": "defaultMode: 0644, a: 0o400, b: 0.5, c: .5, d: 1e-5, e: 0.00001, f: True, g: ~, h: -1"},
    ],
)
def test_what_means_what_it_says_is_let_through(typed):
    assert refusals(None, plan(**typed)) == []


def test_an_encrypted_document_is_not_read():
    assert respellings(text(patch="{secure: v1}")) == []


def test_quotes_give_what_was_typed():
    quoted = plan(vlan='"0100"', labels='cuda: "12.0"')
    assert (quoted.network.vlan, quoted.workers[0].labels["cuda"]) == (100, "12.0")


def test_a_problem_with_the_misread_value_names_its_cause():
    with pytest.raises(ConfigError, match=r"^pools.work.firstVmId: YAML reads 0100 as 64; put it in quotes[^\n]*$"):
        plan(id="0100")


def test_a_file_that_the_config_did_not_come_from_does_not_count():
    config = {key: json.dumps(value) for key, value in read_stack_file(text()).items()}
    assert refusals(None, parse(TypedConfig(config, respellings(text(vlan="0100", labels="a: 1.0"))), "lab")) == []


@pytest.mark.parametrize("module", [validate, plan_command])
def test_the_commands_refuse_it(tmp_path, module):
    (file := tmp_path / "Pulumi.lab.yaml").write_text(text(vlan="0100"))
    done = CliRunner().invoke(module.command, [str(file)])
    assert done.exit_code == 1 and "network.vlan: YAML reads 0100 as 64" in str(done.exception)
