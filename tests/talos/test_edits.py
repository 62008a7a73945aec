"""Edits to one running lab stack. Each test goes on from the one before.

`Bench.edit` holds the rules for all; each test adds the order of its own calls.
"""

import time

import pytest

from tests.talos.bench import DISRUPTIONS, Bench, order
from tests.talos.jobs import firewall

pytestmark = pytest.mark.slow
EVERYONE = ["control-1", "control-2", "control-3", "work-1"]


@pytest.fixture(scope="module")
def bench(live, tmp_path_factory):
    start = {"cluster.kubernetesVersion": "1.33.4", "pools.control.count": 1, "pools.work.count": 1}
    with Bench(tmp_path_factory.mktemp("bench"), start) as bench:
        bench.project.up("--skip-preview")
        yield bench
        bench.assert_no_secrets(bench.secrets())


def each(what, nodes=EVERYONE):
    return [f"{node} {what}" for node in nodes]


def test_growing_joins_control_planes_one_by_one_and_disturbs_no_node(bench):
    events = bench.edit({"pools.control.count": 3})
    joins = ["control-2 etcd learner", "control-2 etcd joined", "control-3 etcd learner", "control-3 etcd joined"]
    assert order(events, "etcd learner", "etcd joined") == joins
    assert order(events, "apply", "down", *DISRUPTIONS) == []
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_generation_rebuilds_the_first_control_plane_without_a_second_bootstrap(bench):
    events = bench.edit({"pools.control.nodes.lab-control-1.generation": 2})
    steps = ("reset", "destroy", "power on", "configure", "etcd joined")
    assert order(events, *steps) == [f"control-1 {what}" for what in steps]
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_with_one_control_plane_down_no_other_is_touched(bench):
    bench.pve.power_off("lab-control-1")
    before = len(bench.journal.read())
    bench.set({"profiles.small.memory": "5Gi"})
    refused = bench.project.up("--skip-preview", check=False)
    assert refused.returncode
    assert "refusing to disrupt, because lab-control-1 is powered off" in refused.stdout
    assert order(bench.journal.read()[before:], "apply", "down", *DISRUPTIONS) == []


def test_the_dead_one_is_rebuilt(bench):
    edits = {"profiles.small.memory": "4Gi", "pools.control.nodes.lab-control-1.generation": 3}
    events = bench.edit(edits, dead=["lab-control-1"])
    steps = ("destroy", "power on", "configure", "etcd joined")
    assert order(events, *DISRUPTIONS, *steps) == [f"control-1 {what}" for what in steps]
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_a_vm_deleted_behind_our_back_rejoins_on_refresh(bench):
    bench.pve.delete("lab-work-1")
    events = bench.edit({}, "--refresh", dead=["lab-work-1"])
    assert order(events, "configure", *DISRUPTIONS) == ["work-1 configure"]
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_an_upgrade_that_was_killed_is_undone_when_the_edit_is_reverted(bench):
    start = time.monotonic()
    bench.set({"cluster.talos.version": "1.12.12"})
    with bench.project.start_up() as run:
        run.wait_until(lambda: bench.journal.of("upgrade", since=start), "the first upgrade")
        run.kill()
    bench.project.pulumi("cancel", "--yes")
    bench.set({"cluster.talos.version": "1.12.11"})
    bench.project.up("--skip-preview")
    assert order(bench.journal.of("upgrade", since=start), "upgrade") == ["control-1 upgrade"] * 2
    assert {vm.guest.disk.load("system")["version"] for vm in bench.pve.vms.values()} == {"1.12.11"}
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_labels_taints_a_sysctl_and_the_firewall_change_live(bench):
    patches = [{"machine": {"sysctls": {"vm.nr_hugepages": "16"}}}, *firewall()]
    edits = {"pools.work.labels": {"tier": "gold"}, "pools.work.taints": ["gpu=true:NoSchedule"]}
    events = bench.edit(edits | {"cluster.talos.patches": patches})
    assert sorted(order(events, "apply", "down", *DISRUPTIONS)) == each("apply")
    node = bench.nodes()["lab-work-1"]
    assert node["metadata"]["labels"]["tier"] == "gold"
    assert {"key": "gpu", "value": "true", "effect": "NoSchedule"} in node["spec"]["taints"]
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_memory_and_disk_restart_each_node_once_and_keep_a_csi_disk(bench):
    slot = bench.pve.attach_csi_disk("lab-work-1")
    events = bench.edit({"profiles.small.memory": "5Gi", "profiles.small.disk": "50Gi", "pools.work.memory": "9Gi"})
    assert order(events, *DISRUPTIONS) == each("power off")
    memory = [node["status"]["capacity"]["memory"] for node in bench.nodes().values()]
    assert memory == ["5Gi", "5Gi", "5Gi", "9Gi"]
    assert all(vm.guest.disk.load("partitions")["EPHEMERAL"][1] > 45 << 30 for vm in bench.pve.vms.values())
    assert slot in bench.pve.vm("lab-work-1").config
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_talos_and_its_extensions_are_upgraded_in_place_and_coredns_follows(bench):
    extensions = ["iscsi-tools", "qemu-guest-agent"]
    events = bench.edit({"cluster.talos.version": "1.13.9", "cluster.talos.extensions": extensions})
    # The guest agent's device takes a power cycle.
    turns = [f"{node} {what}" for node in EVERYONE for what in ("power off", "upgrade")]
    assert order(events, "destroy", *DISRUPTIONS) == turns
    assert order(events, "vip key left behind") == []
    schematic = "dc7b152cb3ea99b821fcb7340ce7168313ce393d663740b791c36f6e95fc8586"
    for vm in bench.pve.vms.values():
        assert vm.guest.disk.load("system") == {"schematic": schematic, "version": "1.13.9"}
    assert len(bench.pve.downloads) == 3
    assert "coredns:v1.14.2" in bench.project.kubectl("get", "-n", "kube-system", "deployment/coredns", "-oyaml")
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_an_api_server_flag_restarts_one_api_server_at_a_time(bench):
    events = bench.edit({"pools.control.talos.patches": [{"cluster": {"apiServer": {"extraArgs": {"v": "1"}}}}]})
    assert order(events, "down", *DISRUPTIONS) == each("down", EVERYONE[:3])
    bench.assert_converged(control=[1, 2, 3], work=[1])


def test_kubernetes_is_upgraded_with_no_reboot_before_a_new_worker_joins(bench):
    events = bench.edit({"cluster.kubernetesVersion": "1.34.3", "pools.work.count": 2})
    assert order(events, *DISRUPTIONS) == []
    upgraded = {}
    for event in events:
        if event["what"] == "configure" or event.get("kubelet", "").endswith("v1.34.3"):
            upgraded.setdefault(event["node"].removeprefix("lab-"), event["drained"])
    assert list(upgraded.items()) == [*((node, True) for node in EVERYONE), ("work-2", None)]
    assert [event["version"] for event in events if event["what"] == "serving"] == ["1.34.3"] * 3
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in bench.nodes().values()} == {"v1.34.3"}
    bench.assert_converged(control=[1, 2, 3], work=[1, 2])


def test_a_dead_control_plane_is_removed_in_the_same_edit_as_a_resize(bench):
    bench.pve.power_off("lab-control-2")
    edits = {"pools.control.count": 4, "pools.control.nodes.lab-control-2.absent": True, "pools.work.cpu": 4}
    events = bench.edit(edits, dead=["lab-control-2"])
    assert order(events, *DISRUPTIONS) == ["work-1 power off", "work-2 power off"]
    bench.assert_converged(control=[1, 3, 4], work=[1, 2])
