"""A pool's or node's own cloudInit, in its seed, on a running machine and under the rules."""

import pytest
import yaml

from kubewright.model import cloud_init
from kubewright.model.changes import changes, refusals
from kubewright.operations.distributions import linux_cloud_init, linux_settings
from tests.kubeadm.jobs import identity
from tests.model.samples import KUBEADM, SSH_KEY, plan

IDENTITY = identity()
BASE = KUBEADM | {"cluster.cloudInit": {"timezone": "UTC", "bootcmd": ["mine"]}}


def seed(found, name):
    return yaml.safe_load(cloud_init.user_data(found, found.node(name), IDENTITY))


def due(found):
    reasons = {node.name: linux_settings.reasons(linux_cloud_init.settings(found, node)) for node in found.nodes}
    return {name: each for name, each in reasons.items() if each}


def test_a_seed_has_its_pools_config_over_the_clusters_and_the_site_before_both():
    own = {"packages": ["jq"], "ssh_authorized_keys": [SSH_KEY], "package_update": "no"}
    found = plan(BASE | {"pools.work.cloudInit": own, "cluster.proxy": {"url": "http://192.0.2.3:3128"}})
    work, control = seed(found, "lab-work-1"), seed(found, "lab-control-1")
    assert (work["timezone"], work["packages"], work["package_update"]) == ("UTC", ["jq"], False)
    assert (SSH_KEY in work["ssh_authorized_keys"], "packages" in control) == (True, False)
    proxy, mine = work["bootcmd"]
    assert ("192.0.2.3:3128" in proxy, mine) == (True, "mine")


def test_an_edit_and_its_removal_reach_that_node_alone():
    old = plan(BASE)
    new = plan(BASE | {"pools.work.nodes": {"lab-work-2": {"cloudInit": {"timezone": "CET"}}}}, old)
    assert due(new) == {"lab-work-2": ("cloudInit timezone",)}
    back = plan(BASE, new)
    for before, after in ((old, new), (new, back)):
        assert [(each.node, each.action) for each in changes(before, after)] == [("lab-work-2", "update")]
    assert "UTC" in linux_cloud_init.settings(back, back.node("lab-work-2"))[0].script


@pytest.mark.parametrize("level", ["cluster", "pools.work"])
def test_a_refusal_names_the_level_that_has_the_key(level):
    given = {"pools.work.cloudInit": {"timezone": "CET"}} | {f"{level}.cloudInit": {"hostname": "x"}}
    (refusal,) = refusals(None, plan(KUBEADM | given))
    assert refusal.startswith(f"{level}.cloudInit.hostname: ")
