import pytest
import yaml

from kubewright.model import cloud_init
from kubewright.model.changes import refusals
from kubewright.model.load import warnings
from kubewright.model.plan import Plan
from tests.kubeadm.jobs import identity
from tests.model.samples import DOCKER, KUBEADM, SSH_KEY, plan, problems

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


def test_a_stack_of_an_earlier_release_is_unchanged_and_only_warned():
    config = START | {"ssh_authorized_keys": SSH_KEY, "package_update": "yes", "ssh_pwauth": True}
    old = stored(config)
    same = having(config, old)
    assert (same, refusals(old, same)) == (old, [])
    assert any("ssh_pwauth" in each for each in warnings(same))
