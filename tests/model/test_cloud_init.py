from datetime import date

import pytest
import yaml

from kubewright.model import cloud_init
from kubewright.model.changes import changes, refusals
from kubewright.model.config.values import Sealed
from kubewright.model.history import History
from kubewright.model.intent import decide
from kubewright.model.load import warnings
from kubewright.model.plan import Plan
from kubewright.model.run import Run
from kubewright.model.words import UNKNOWN
from kubewright.operations.distributions import linux_cloud_init
from tests.kubeadm.jobs import identity
from tests.model.samples import DOCKER, KUBEADM, NONE, SSH_KEY, plan, problems

FILE, OTHER = {"path": "/etc/a", "content": "s3cret"}, {"path": "/etc/b", "content": "b"}
OPS = {"name": "ops", "sudo": "ALL=(ALL) ALL", "ssh_authorized_keys": [SSH_KEY]}
START = {"write_files": [FILE, OTHER], "users": [OPS], "packages": ["htop"], "timezone": "UTC"}


def having(config, previous=None, base=KUBEADM):
    return plan(base | {"cluster.cloudInit": config}, previous)


def stored(config, base=KUBEADM):
    """As an earlier release recorded it."""
    return Plan.model_validate(
        having(config, base=base).model_dump(exclude={"cloud_init_due"}) | {"cloud_init": config}
    )


def seed(config):
    found = having(config)
    return yaml.safe_load(cloud_init.user_data(found, found.nodes[0], identity()))


def due(found, node="lab-work-1"):
    return [each.reason.removeprefix("cloudInit ") for each in linux_cloud_init.settings(found, found.node(node))]


@pytest.mark.parametrize("base", [KUBEADM, NONE], ids=["kubeadm", "none"])
@pytest.mark.parametrize(
    ("edit", "applied", "unreached"),
    [
        ({"timezone": "Europe/Oslo"}, "timezone", ""),
        ({"timezone": None}, "", "removal of timezone"),
        ({"packages": ["htop", "jq"]}, "packages", ""),
        ({"packages": ["jq"]}, "packages", "removal from packages"),
        ({"write_files": [FILE | {"content": "x"}, OTHER]}, "write_files", ""),
        ({"write_files": [OTHER]}, "", "removal from write_files"),
        ({"write_files": [FILE | {"append": "yes"}, OTHER]}, "", "write_files with append or source"),
        ({"users": [OPS, "guest"]}, "users", ""),
        ({"users": [OPS | {"passwd": "s3cret"}]}, "users", ""),
        ({"users": [OPS | {"shell": "/bin/sh"}]}, "", "a user's shell"),
        ({"users": [OPS | {"sudo": "no"}]}, "", "removal from a user's sudo"),
        ({"users": [OPS | {"ssh_authorized_keys": "x"}]}, "users", "removal from a user's ssh_authorized_keys"),
        ({"runcmd": ["echo s3cret"], "timezone": "CET"}, "timezone", "runcmd"),
    ],
)
def test_an_edit_is_applied_or_announced(base, edit, applied, unreached):
    old = having(START, base=base)
    new = having(START | edit, old, base)
    found = changes(old, new)
    assert [(each.action, each.reason) for each in found] == [("update", f"cloudInit ({applied})")] * 5 * bool(applied)
    assert [line.partition(":")[0] for line in found.unreached] == [f"cloudInit ({unreached})"] * bool(unreached)
    assert (due(old), due(new)) == ([], [applied] * bool(applied))
    assert having(START | edit, Plan.model_validate_json(new.model_dump_json()), base) == new


def test_a_vm_made_after_an_edit_has_it_from_its_first_boot():
    edited = having(START, having({}))
    grown = having(START, edited, KUBEADM | {"pools.work.count": 3})
    assert (len(due(grown)), due(grown, "lab-work-3")) == (5, [])


def test_a_held_node_gets_an_edit_at_its_release():
    held = having(START, having({}), KUBEADM | {"rollout.hold": "lab-work-1"})
    released = having(START, held)
    assert [(each.node, each.action) for each in changes(held, released)] == [("lab-work-1", "update")]
    assert len(due(released)) == 5


def test_taking_back_an_edit_that_failed_reaches_the_nodes():
    good = having(START)
    failed = Run(serial=2, plan=having(START | {"timezone": "CET"}, good), renew_before=date.max)
    history = History(intent=failed, completed=Run(serial=1, plan=good, renew_before=date.max))
    assert due(decide(having(START, good), history, date.today()).run.plan) == ["timezone"]


def test_a_new_container_gets_all_in_the_order_of_a_first_boot():
    found = having(START | {"write_files": [FILE | {"defer": True}, OTHER]}, base=DOCKER)
    assert due(found) == ["write_files", "users", "timezone", "packages", "write_files"]
    assert refusals(None, found) == warnings(found) == []


@pytest.mark.parametrize("base", [KUBEADM, DOCKER], ids=["vms", "docker"])
def test_nodes_of_an_earlier_release_get_nothing_until_an_edit(base):
    config = START | {"ssh_authorized_keys": SSH_KEY, "package_update": "yes", "ssh_pwauth": True}
    old = stored(config, base)
    same = having(config, old, base)
    assert (same, due(same), refusals(old, same)) == (old, [], [])
    assert any("ssh_pwauth" in each for each in warnings(same))
    assert any("never applied" in each for each in warnings(same)) == (base is DOCKER)
    assert len(due(having(config | {"timezone": "CET"}, old, base))) == (5 if base is DOCKER else 1)


@pytest.mark.parametrize(
    ("base", "config"),
    [
        *((KUBEADM, {key: "yes"}) for key in ("hostname", "ssh_keys", "ssh_pwauth", "disable_root", "network")),
        (KUBEADM, {"ssh_authorized_keys": [{"a": "b"}]}),
        (DOCKER, {"runcmd": ["true"]}),
        (DOCKER, {"write_files": [FILE | {"append": True}]}),
    ],
)
def test_what_would_be_overridden_or_ignored_is_refused(base, config):
    (refusal,) = refusals(None, having(config, base=base))
    assert refusal.startswith(f"cluster.cloudInit.{next(iter(config))}: ")
    assert refusals(having({}, base=base), having(config, base=base)) == [refusal]


@pytest.mark.parametrize("config", [{UNKNOWN: UNKNOWN}, {"write_files": UNKNOWN}, {"write_files": Sealed("[secret]")}])
def test_what_cannot_be_read_yet_is_not_refused(config):
    assert refusals(None, having(config, base=DOCKER)) == []


def test_yes_and_no_are_booleans_where_cloud_init_takes_one():
    text = {"keyboard": {"layout": "no"}, "runcmd": [["yes"]], "write_files": [{"path": "/a", "content": "on"}]}
    flags = {"users": [{"name": "no", "lock_passwd": "no", "sudo": "No"}], "disk_setup": {"a": {"layout": "yes"}}}
    found = seed(text | flags)
    assert found["users"] == [{"name": "no", "lock_passwd": False, "sudo": False}]
    assert found["disk_setup"] == {"a": {"layout": True}}
    assert text.items() < found.items()
    assert refusals(None, having({"ssh_pwauth": "no"})) == []


@pytest.mark.parametrize(("given", "keys"), [(None, []), ("", []), ([], []), (SSH_KEY, [SSH_KEY])])
def test_authorized_keys_may_be_empty_or_alone(given, keys):
    assert seed({"ssh_authorized_keys": given})["ssh_authorized_keys"][1:] == keys


def test_pasted_text_is_refused_with_its_line_and_cause():
    (problem,) = problems(KUBEADM | {"cluster.cloudInit": "#cloud-config\nusers: [{expiredate: 2032-09-01}]"})
    assert "line 2" in problem
    assert "put it in quotes" in problem
    assert "2032" not in problem
