"""Quotes, line breaks and shell syntax in a config string are refused, or stay text."""

import copy
import re

import pytest
import yaml

from kubewright.model import cloud_init
from kubewright.model.errors import ConfigError
from kubewright.model.load import parse
from tests.kubeadm.jobs import identity
from tests.model.samples import KUBEADM, SSH_KEY, STACKS, config, example, plan

AWKWARD = ("'", '"', "\nx: y", "$(id)", "`id`", "; id", "<x>")
# A key that joins these needs a test with such text where it ends up, as in tests/kubeadm/test_node.py.
FREE_TEXT = re.compile(
    r"cluster\.(sshKeys|cloudInit|registryMirrors|kubernetesDownloads|image\.(url|path))"
    r"|(cluster|pools\.\w+)\.talos\.patches|proxmox\.caFile|libvirt\.hosts|rollout\.gate"
    r"|addons\..*(values|parameters|chart|repo)"
)


def strings(value, path=()):
    if isinstance(value, str):
        yield path
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(inner, (*path, key))


def spoiled(sections, path, text, in_key):
    sections = place = copy.deepcopy(sections)
    for key in path[:-1]:
        place = place[key]
    if in_key:
        place[path[-1] + text] = place.pop(path[-1])
    else:
        place[path[-1]] += text
    return config(base=sections)


@pytest.mark.parametrize("name", [file.name.split(".")[1] for file in sorted(STACKS.iterdir())])
def test_only_keys_for_free_text_take_awkward_text(name):
    sections = {key.removeprefix("kubewright:"): value for key, value in example(name).items()}
    values = list(strings(sections))
    keys = {path[:end] for path in values for end in range(2, len(path) + 1) if isinstance(path[end - 1], str)}
    taken = set()
    for path, in_key in [*((path, False) for path in values), *((path, True) for path in keys)]:
        for text in AWKWARD:
            try:
                parse(spoiled(sections, path, text, in_key), "lab")
            except ConfigError as error:
                assert all(problem.isprintable() for problem in error.problems), error.problems
            else:
                taken.add(".".join(map(str, path)))
    assert len(values) > 10
    assert [key for key in sorted(taken) if not FREE_TEXT.match(key)] == []


def test_cloud_init_gets_the_text_as_it_was_written():
    own = {"write_files": [{"path": "/etc/motd", "content": "".join(AWKWARD)}], "".join(AWKWARD): "off"}
    key = f"{SSH_KEY} it's: $(id) #"
    found = plan(KUBEADM | {"cluster.cloudInit": own, "cluster.sshKeys": [key]})
    seed = yaml.safe_load(cloud_init.user_data(found, found.nodes[0], identity()))
    assert own.items() < seed.items()
    assert seed["ssh_authorized_keys"][1:] == [key]
