"""What the shared server gives every stand-in, seen through the real engine."""

import json
import os
import subprocess

import pytest

from kubewright.tools.plugins.serve import differences
from kubewright.tools.plugins.wire import UNKNOWN
from tests.lab import tools

PLUGIN = """#!/usr/bin/env python3
from tests.plugins.serve import PartlyMade, Resource, serve

class Thing(Resource):
    inputs = frozenset({"size"})

    def create(self, call):
        message = f"no room for {call.news['size']!r}, insecure is {call.config['insecure']!r}"
        raise PartlyMade(message, id="7", state=call.news)

serve("toy", {"toy:index:Thing": Thing()}, config=frozenset({"insecure"}))
"""
PROGRAM = """
import pulumi
provider = pulumi.ProviderResource("toy", "toy", {"insecure": "true"})
pulumi.CustomResource("toy:index:Thing", "thing", {"size": 3}, pulumi.ResourceOptions(provider=provider))
"""


def test_a_create_that_fails_halfway_is_recorded(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: toys\nruntime: python\nplugins: {providers: [{name: toy, path: .}]}\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    (tmp_path / "pulumi-resource-toy").write_text(PLUGIN)
    (tmp_path / "pulumi-resource-toy").chmod(0o755)
    env = (
        os.environ | tools.environment() | {"PULUMI_BACKEND_URL": f"file://{tmp_path}", "PULUMI_CONFIG_PASSPHRASE": ""}
    )

    script = "pulumi stack init dev && pulumi up --yes --skip-preview"
    result = subprocess.run(script, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "no room for 3, insecure is True" in result.stdout + result.stderr
    thing = json.loads((tmp_path / ".pulumi/stacks/toys/dev.json").read_text())["checkpoint"]["latest"]["resources"][-1]
    assert (thing["id"], thing["outputs"]) == ("7", {"size": 3})
    assert thing["initErrors"]


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ([{"size": 1}], [{"size": 1}], []),
        ([{"size": 1}], [{"size": 2}, {}], ["x[0].size", "x[1]"]),
        ({"a.b": "1"}, {}, ['x["a.b"]']),
        (1, True, ["x"]),
        (UNKNOWN, UNKNOWN, ["x"]),
    ],
)
def test_differences_are_property_paths(old, new, paths):
    assert list(differences(old, new, "x")) == paths
