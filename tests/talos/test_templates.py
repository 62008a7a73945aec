"""The way from the component to a node: like nodes once, and nothing changed on the way."""

import json
from functools import partial

import pytest

from kubewright.model.run import Job
from kubewright.model.templates import fold
from kubewright.operations.distributions.kubeadm import Kubeadm
from kubewright.operations.distributions.kubeadm import machine_config as kubeadm
from kubewright.operations.distributions.talos import machine_config as talos
from tests.kubeadm import jobs as kubeadm_jobs
from tests.talos.jobs import job

LARGE = {
    "proxmox.hosts": ["pve1", "pve2", "pve10"],
    "pools.work.count": 200,
    "pools.work.nics": [{"bridge": "vmbr1", "firstAddress": "198.51.100.1/24"}],
    "network.subnet6": "2001:db8::/64",
}


def with_configs(made, source, change=lambda text: text):
    """As a step reads it."""
    configs = [each.model_dump() for each in fold(made.plan.nodes, partial(source, made.plan))]
    return Job.model_validate(made.model_dump(mode="json") | {"configs": json.loads(change(json.dumps(configs)))})


def never(*_):
    pytest.fail("the source was derived again")


@pytest.mark.parametrize("source", [talos.source, kubeadm.source])
def test_200_like_nodes_are_carried_once_and_come_out_as_they_went_in(source):
    made = with_configs(job(LARGE), source)
    assert [len(template.nodes) for template in made.configs] == [1, 200]
    for node in made.plan.nodes:
        assert json.dumps(made.source(node, never)) == json.dumps(source(made.plan, node))


def test_a_users_text_stays_text():
    texts = {"A": "${name} $address $$ $", "B": "lab-work-2 at 192.0.2.22", "${name}": "<name>"}
    made = job({"pools.work.count": 3, "cluster.talos.patches": [{"machine": {"env": texts}}]})
    made = with_configs(made, talos.source)
    assert [made.source(node, never)["patches"] for node in made.plan.nodes] == [[{"machine": {"env": texts}}]] * 4


def test_the_steps_apply_what_they_are_given():
    made = with_configs(job(), talos.source, lambda text: text.replace("/dev/vda", "/dev/given"))
    assert talos.render(made, made.plan.nodes[0]).at("machine.install.disk") == "/dev/given"
    made = kubeadm_jobs.job(kubeadm_jobs.plan(), kubeadm_jobs.identity())
    made = with_configs(made, kubeadm.source, lambda text: text.replace("ECDSA-P256", "given"))
    assert "encryptionAlgorithm: given" in Kubeadm(made).show(made.plan.nodes[0], secrets=False)


def test_they_are_not_used_for_another_plan_or_another_record_of_the_node():
    made = with_configs(job(), talos.source)
    node = made.plan.nodes[1]

    def is_derived(plan, record):
        other = made.model_copy(update={"run": made.run.settled(plan)})
        return other.source(record, lambda *_: {}) == {}

    assert is_derived(job({"network.dns": ["192.0.2.53"]}).plan, node)
    relabelled = job({"pools.work.labels": {"a": "b"}}).plan
    assert is_derived(relabelled, relabelled.nodes[1])
    assert not is_derived(job({"rollout.timeout": 5}).plan, node)  # as `status` has it
