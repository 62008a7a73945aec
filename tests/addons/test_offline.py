"""What `kubewright render --addon` prints. test_lifecycle.py holds it against a real installation."""

import subprocess
import sys

import pytest
import yaml

from kubewright.model.errors import KubewrightError
from kubewright.operations.addons.render import render_addon
from tests.model.samples import ADDONS, plan

EDITS = ADDONS | {"network.loadBalancers": "192.0.2.208/28", "proxmox.caFile": "not-there.pem"}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("cilium", ["Secret", "Secret", "CiliumLoadBalancerIPPool", "CiliumL2AnnouncementPolicy"]),
        ("proxmox-csi", ["Namespace", "ConfigMap", "StorageClass"]),
        ("metrics-server", ["Secret"]),
        ("volcano", ["Namespace", "Secret", "Queue"]),
    ],
)
def test_the_values_come_first_and_then_the_objects(name, kinds):
    edits = {"addons.csi.storageClasses": {"fast": {"storage": "ceph"}}, "addons.volcano": {"queues": {"team": {}}}}
    values, *objects = documents = render_addon(plan(EDITS | edits), name)
    assert values and [each["kind"] for each in objects] == kinds
    assert "&id" not in yaml.safe_dump_all(documents)


def test_an_unknown_name_gets_the_known_ones():
    with pytest.raises(KubewrightError, match=r"--addon: csi is not a release of this stack; .*proxmox-csi"):
        render_addon(plan(EDITS), "csi")


def test_it_needs_no_pulumi():
    program = "import sys, kubewright.operations.addons.render; sys.exit('pulumi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
