"""Nodes of one pool that differ, under Pulumi's engine."""

import pytest

from tests.proxmox.bench import LINUX, URL, apply, edited, project_on

pytestmark = pytest.mark.slow


def test_a_node_gets_its_own_settings_and_its_neighbour_the_pools(pve, tmp_path):
    own = {
        "cpu": 3,
        "memory": "6Gi",
        "disk": "50Gi",
        "disks": {"data": {"size": "20Gi"}},
        "nics": {"bridge": "vmbr0", "vlan": 7},
        "image": {"url": f"{URL}?own"},
    }
    edits = {"profiles.small.disks.data.size": "10Gi", "pools.work.nodes.lab-work-2": own}
    project = project_on(pve, tmp_path / "project", edited(LINUX, edits))
    apply(project)
    (plain,), (special,) = (pve.vm(f"lab-work-{n}").guest.boots for n in (1, 2))
    assert [
        (int(boot.config["cores"]), int(boot.config["memory"]), boot.disks["virtio0"][1], boot.disks["virtio1"][1])
        for boot in (plain, special)
    ] == [(2, 4096, 40, 10), (3, 6144, 50, 20)]
    assert "net1" not in plain.config and "tag=7" in special.config["net1"]
    assert sorted(pve.downloads) == [("pve1", URL), ("pve2", f"{URL}?own")]
    project.assert_no_changes()
