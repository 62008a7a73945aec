"""Kernel arguments, which reach a node through its Image Factory schematic."""

import pytest
import yaml

from kubewright.model.changes import changes
from tests.model.samples import plan, problems


def test_the_schematic_has_the_id_that_the_image_factory_gives_it():
    node = plan({"cluster.talos.kernelArgs": "noapic", "pools.work.talos.kernelArgs": ["nolapic"]}).nodes[-1]
    expected = "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c"
    assert expected in node.talos.installer and expected in node.image.url


def test_they_keep_their_order_and_repeats_beside_extensions():
    arguments = ["hugepagesz=2M", "hugepages=4", "hugepagesz=1G", "hugepages=4", "-console", "console=ttyS0,115200n8"]
    node = plan({"cluster.talos.kernelArgs": arguments, "cluster.talos.extensions": "zfs"}).nodes[0]
    assert list(yaml.safe_load(node.talos.schematic)["customization"].items()) == [
        ("extraKernelArgs", arguments),
        ("systemExtensions", {"officialExtensions": ["siderolabs/zfs"]}),
    ]


def test_an_edit_upgrades_the_pools_nodes_in_place():
    found = changes(old := plan(), plan({"pools.work.talos.kernelArgs": "mitigations=off"}, old))
    assert [(each.node, each.action, each.reason) for each in found] == [
        (f"lab-work-{number}", "upgrade", "kernel arguments changed") for number in (1, 2)
    ]


@pytest.mark.parametrize("argument", ["a b", "a\nb: c", "a=b:", "off", "12", "-pti", "talos.platform=metal", "ip=dhcp"])
def test_what_would_change_the_id_or_stop_the_boot_is_refused(argument):
    [problem] = problems({"cluster.talos.kernelArgs": [argument]})
    assert problem.startswith("cluster.talos.kernelArgs[0]: ")
