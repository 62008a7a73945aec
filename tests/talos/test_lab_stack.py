"""`pulumi up -s lab`, from nothing to destroy. The tests share one cluster, and run in order."""

import json
import subprocess
import time

import pytest
import yaml

from tests.talos.bench import DISRUPTIONS, Bench, order
from tests.talos.jobs import firewall

CONTROL_PLANES = ["control-1", "control-2", "control-3"]
WORKERS = ["work-1", "work-2"]


@pytest.fixture(scope="module")
def bench(live, tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("bench")) as bench:
        bench.project.up("--skip-preview")
        yield bench


def test_up_gives_a_whole_cluster_and_an_empty_preview(bench):
    bench.assert_converged(control=[1, 2, 3], work=[1, 2])


def test_etcd_is_started_once_and_grows_one_member_at_a_time(bench):
    assert order(bench.journal.read(), "bootstrap", "etcd learner", "etcd joined") == [
        "control-1 bootstrap",
        "control-2 etcd learner",
        "control-2 etcd joined",
        "control-3 etcd learner",
        "control-3 etcd joined",
    ]


def test_nodes_carry_what_the_csi_driver_needs(bench):
    for name, node in bench.nodes().items():
        vm, labels = bench.pve.vm(name), node["metadata"]["labels"]
        assert (labels["topology.kubernetes.io/region"], labels["topology.kubernetes.io/zone"]) == ("lab", vm.host)
        assert node["spec"]["providerID"] == f"proxmox://lab/{vm.id}"


def test_the_load_balancer_pool_is_there(bench):
    [pool] = json.loads(bench.project.kubectl("get", "ciliumloadbalancerippools", "-ojson"))["items"]
    assert pool["spec"]["blocks"] == [{"start": "192.0.2.200", "stop": "192.0.2.220"}]


def test_status_and_doctor_see_a_whole_cluster(bench):
    report = json.loads(bench.project.kubewright("status", "--json", "--strict").stdout)
    assert [node["host"] for node in report["nodes"]] == sorted(vm.host for vm in bench.pve.vms.values())
    assert [member["leader"] for member in report["etcd"]].count(True) == 1
    assert report["vip"]["holder"].startswith("lab-control-")
    assert {"cilium", "proxmox-csi"} <= {addon["name"] for addon in report["addons"]}
    assert json.loads(bench.project.kubewright("doctor", "--json").stdout)["findings"] == []


def test_the_talosconfig_works_with_talosctl(bench, tmp_path):
    bench.project.kubewright("talosconfig", path := tmp_path / "talosconfig")
    done = subprocess.run(["talosctl", f"--talosconfig={path}", "version", "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["version"]["tag"] == "v1.12.11"
    assert yaml.safe_load(path.read_text())["contexts"]["lab"]["endpoints"] == [f"192.0.2.{n}" for n in (11, 12, 13)]


@pytest.mark.slow
def test_a_talosconfig_that_is_due_is_reissued_and_no_node_notices(bench, tmp_path):
    before, events = bench.project.outputs()["talosconfig"], order(bench.journal.read(), "apply", *DISRUPTIONS)
    bench.project.expire_certificates()
    bench.project.up("--skip-preview", "--refresh")
    assert bench.project.outputs()["talosconfig"] != before
    assert order(bench.journal.read(), "apply", *DISRUPTIONS) == events
    test_the_talosconfig_works_with_talosctl(bench, tmp_path)
    bench.project.assert_no_changes()


def test_a_refresh_with_a_csi_disk_attached_changes_nothing(bench):
    slot = bench.pve.attach_csi_disk("lab-work-1")
    bench.project.up("--skip-preview", "--refresh")
    assert slot in bench.pve.vm("lab-work-1").config
    assert order(bench.journal.read(), "power off", "reboot", "apply") == []
    bench.project.assert_no_changes(refresh=True)


@pytest.mark.slow
class TestDayTwo:
    """`Bench.edit` holds the rules for every edit."""

    def test_a_mistyped_kubelet_flag_stops_at_the_first_node(self, bench):
        start = time.monotonic()
        typo = {"machine": {"kubelet": {"extraArgs": {"max-podz": "200"}}}}
        bench.set({"cluster.talos.patches": [typo], "rollout.timeout": 30})
        failed = bench.project.up("--skip-preview", check=False)
        assert failed.returncode
        assert "unknown flag: --max-podz" in failed.stdout
        assert order(bench.journal.of("apply", since=start), "apply") == ["control-1 apply"]

    def test_the_corrected_patch_and_a_firewall_reach_one_node_at_a_time(self, bench):
        kubelet = {"machine": {"kubelet": {"extraArgs": {"max-pods": "200"}}}}
        events = bench.edit({"cluster.talos.patches": [kubelet, *firewall()], "rollout.timeout": 240})
        turns = [f"{node} {what}" for node in CONTROL_PLANES + WORKERS for what in ("apply", "kubelet started")]
        assert order(events, "apply", "kubelet started", "down", *DISRUPTIONS) == turns
        bench.assert_converged(control=[1, 2, 3], work=[1, 2])

    def test_scaling_out_disturbs_no_node(self, bench):
        events = bench.edit({"pools.work.count": 3})
        assert order(events, "configure", "apply", "down", *DISRUPTIONS) == ["work-3 configure"]
        bench.assert_converged(control=[1, 2, 3], work=[1, 2, 3])

    def test_scaling_in_resets_every_node_before_any_vm_goes(self, bench):
        events = bench.edit({"pools.control.count": 1, "pools.work.count": 1})
        gone, calls = ["control-3", "control-2", "work-3", "work-2"], order(events, "destroy", *DISRUPTIONS)
        assert calls[:4] == [f"{node} reset" for node in gone]
        assert sorted(calls[4:]) == sorted(f"{node} {what}" for node in gone for what in ("power off", "destroy"))
        bench.assert_converged(control=[1], work=[1])
        bench.project.kubewright("status", "--strict")


def test_no_secret_is_in_the_log_or_the_state(bench):
    bench.assert_no_secrets(bench.secrets())


def test_preview_is_empty_with_the_cluster_and_proxmox_down(bench):
    for vm in bench.pve.vms.values():
        vm.guest.power_cut()
    with bench.pve.down():
        bench.project.assert_no_changes()


def test_destroy_needs_no_cluster_and_leaves_only_images_and_the_csi_drivers_disk(bench):
    bench.project.destroy()
    assert bench.pve.vms == {}
    images = bench.pve.volumes("import")
    assert [image.partition("/")[0] for image in images] == ["pve1", "pve2", "pve3"]
    assert [volume for volume in bench.pve.volumes() if volume not in images and "vm-9999-pvc" not in volume] == []
    assert list(bench.pve.access.users) == ["kubewright@pve"]
    assert len(bench.pve.downloads) == 3


@pytest.mark.slow
def test_a_second_up_downloads_nothing(bench):
    bench.set({"pools.control.count": 3, "pools.work.count": 2})
    bench.project.up()
    assert len(bench.pve.downloads) == 3
    bench.assert_converged(control=[1, 2, 3], work=[1, 2])
