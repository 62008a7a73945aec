"""The distribution and the real talosctl against nodes of the double that have no cluster behind them."""

import os
import shutil
import time

import pytest

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.talos.api import Api, talosconfig
from kubewright.operations.distributions.talos.machine_config import render
from kubewright.operations.reporting.findings import Pending
from tests.lab import wait_for
from tests.talos.double.factory import Factory
from tests.talos.jobs import identity
from tests.talos.rack import Rack

CONTROL, WORKER = "lab-control-1", "lab-work-1"
DISK = {"pools.work.disks": {"data": {"size": "10Gi", "mount": "/var/mnt/data"}}}
DISRUPTIONS = ("reboot", "unplanned reboot", "upgrade", "reset")


@pytest.fixture(scope="module")
def rack(lab, tmp_path_factory):
    """A control plane that has its config and was never bootstrapped, and so starts no etcd."""
    with Rack(tmp_path_factory.mktemp("rack"), DISK) as rack:
        rack.power_on(CONTROL)
        rack.power_on(WORKER)
        rack.await_presence(CONTROL, Presence.BLANK)
        talos, node = rack.plan(CONTROL)
        api(node).give_first_config(render(talos.job, node).text)
        yield rack


@pytest.fixture
def worker(rack):
    """A worker that matches the unedited stack file. Returns what has disrupted a node since."""
    talos, node = rack.plan(WORKER)
    if talos.probe(node) is not Presence.MEMBER:
        talos.join(node, talos.plan.nodes[0])
    if talos.pending(node).disruptive:
        talos.upgrade(node)
    talos.update(node)
    start = time.monotonic()
    return lambda: [event["what"] for event in rack.journal.of(*DISRUPTIONS, since=start)]


def api(node):
    return Api(node.address, talosconfig(identity()))


def test_an_absent_machine_is_unreachable_and_has_a_log_that_says_so(rack):
    talos, node = rack.plan("lab-work-3", {"pools.work.count": 3})
    assert talos.probe(node) is Presence.UNREACHABLE
    assert "does not answer" in talos.logs(node)
    assert "does not answer" in talos.ailment(node)


def test_a_strangers_machine_in_maintenance_mode_is_given_no_config(rack):
    stranger = rack.power_on(
        "lab-work-2", {"pools.work.count": 2, "pools.work.nodes.lab-work-2.mac": "00:00:5E:00:53:02"}
    )
    talos, node = rack.plan("lab-work-2", {"pools.work.count": 2})
    with pytest.raises(NodeError, match=r"a Talos machine without the MAC address .* answers at 192\.0\.2\.22"):
        talos.join(node, talos.plan.nodes[0])
    stranger.power_cut()
    assert stranger.config is None


def test_a_node_of_another_cluster_is_a_stranger(rack, worker):
    talos, node = rack.plan(WORKER, who=identity("other"))
    with pytest.raises(NodeError, match=r"another cluster answers at 192\.0\.2\.21"):
        talos.probe(node)


def test_a_control_plane_is_a_member_by_its_data_and_never_blank_while_that_is_not_mounted(rack):
    talos, node = rack.plan(CONTROL)
    guest = rack.guests[CONTROL]
    wait_for(guest.disk.etcd.is_dir, "the control plane to take its config")
    assert talos.probe(node) is Presence.BLANK
    guest.power_cut()
    (guest.disk.etcd / "member").write_text("not what etcd can start from")
    guest.disk.fault("unmounted").touch()
    rack.power_on(CONTROL)
    wait_for(api(node).listens, "the Talos API")
    assert api(node).status()["stage"] == "booting"
    assert talos.probe(node) is Presence.UNREACHABLE
    guest.disk.fault("unmounted").unlink()
    rack.await_presence(CONTROL, Presence.MEMBER)
    talos.reset(node)
    assert talos.probe(node) is not Presence.MEMBER
    rack.await_presence(CONTROL, Presence.BLANK)
    assert guest.config is None
    talos.reset(node)
    assert len(rack.journal.of("reset")) == 1


@pytest.mark.slow
def test_a_new_api_name_needs_no_drain_unless_a_flag_comes_with_it(rack):
    talos, node = rack.plan(CONTROL)
    rack.await_presence(CONTROL, Presence.BLANK)
    if not rack.guests[CONTROL].config:
        api(node).give_first_config(render(talos.job, node).text)
    name, reason = {"cluster.apiNames": ["k8s.example.org"]}, ("machine config (cluster.apiServer)",)
    flag = {"cluster.talos.patches": [{"cluster": {"apiServer": {"extraArgs": {"v": "1"}}}}]}
    wait_for(rack.guests[CONTROL].disk.etcd.is_dir, "the control plane to take its config")
    assert rack.plan(CONTROL, name)[0].pending(node) == Pending(live=reason)
    talos, node = rack.plan(CONTROL, name | flag)
    assert talos.pending(node) == Pending(disruptive=reason)


def test_a_live_change_is_applied_with_no_reboot(rack, worker):
    talos, node = rack.plan(WORKER, {"pools.work.talos.patches": [{"machine": {"sysctls": {"a.b": "1"}}}]})
    assert talos.pending(node) == Pending(live=("machine config (machine.sysctls)",))
    talos.update(node)
    assert rack.guests[WORKER].config.machine["sysctls"] == {"a.b": "1"}
    assert (talos.pending(node), worker()) == (Pending(), [])


def test_a_change_that_needs_a_reboot_waits_for_upgrade_and_shows_no_value(rack, worker):
    talos, node = rack.plan(WORKER, {"pools.work.talos.patches": [{"machine": {"env": {"PASSWORD": "hunter2"}}}]})
    assert talos.pending(node) == Pending(disruptive=("machine config (machine.env)",))
    talos.update(node)
    assert "hunter2" not in rack.guests[WORKER].config.text
    talos.upgrade(node)
    assert (talos.pending(node), worker()) == (Pending(), ["reboot"])
    with pytest.raises(KubewrightError, match="immediate mode") as refusal:
        api(node).apply(render(rack.plan(WORKER)[0].job, rack.plan(WORKER)[1]).text, "no-reboot")
    assert "hunter2" not in str(refusal.value)


def test_a_config_that_a_killed_run_staged_is_dropped_when_the_edit_is_reverted(rack, worker):
    edited, node = rack.plan(WORKER, {"pools.work.talos.patches": [{"machine": {"env": {"A": "b"}}}]})
    api(node).apply(render(edited.job, node).text, "staged")
    talos, node = rack.plan(WORKER)
    assert "staged" in talos.pending(node).live[0]
    talos.update(node)
    assert "env" not in rack.guests[WORKER].config.machine


def test_update_leaves_the_kubernetes_version_to_the_upgrade(rack, worker):
    talos, node = rack.plan(WORKER, {"cluster.kubernetesVersion": "1.35.2", "pools.work.labels": {"a": "b"}})
    assert talos.pending(node) == Pending(("machine config (machine.nodeLabels)",), ("Kubernetes 1.34.3 -> 1.35.2",))
    talos.update(node)
    machine = rack.guests[WORKER].config.machine
    assert (machine["nodeLabels"]["a"], machine["kubelet"]["image"]) == ("b", "ghcr.io/siderolabs/kubelet:v1.34.3")


def test_a_downgrade_is_refused(rack, worker):
    talos, node = rack.plan(WORKER, {"cluster.kubernetesVersion": "1.33.4"})
    with pytest.raises(NodeError, match=r"runs Kubernetes 1\.34\.3, and 1\.33\.4 would be a downgrade"):
        talos.pending(node)


@pytest.mark.slow
def test_a_release_newer_than_any_known_is_joined_and_changed(rack):
    newer = {"pools.work.count": 6, "cluster.talos.version": "1.15.0"}
    guest = rack.power_on("lab-work-6", newer)
    talos, node = rack.plan("lab-work-6", newer)
    assert [finding for finding in talos.findings() if finding.blocking] == []
    talos.join(node, talos.plan.nodes[0])
    talos, node = rack.plan("lab-work-6", newer | {"cluster.talos.version": "1.15.1", "cluster.ntp": "192.0.2.1"})
    talos.upgrade(node)
    talos.update(node)
    assert (talos.pending(node), guest.disk.load("system")["version"]) == (Pending(), "1.15.1")
    guest.power_cut()


@pytest.mark.slow
def test_going_back_within_a_minor_is_an_upgrade_like_any_other(rack, worker):
    talos, node = rack.plan(WORKER, {"cluster.talos.version": "1.12.5", "cluster.kubernetesVersion": "1.34.1"})
    assert talos.pending(node).disruptive == ("Talos 1.12.6 -> 1.12.5", "Kubernetes 1.34.3 -> 1.34.1")
    talos.upgrade(node)
    assert (talos.pending(node), worker()) == (Pending(), ["upgrade"])


def test_larger_disks_grow_with_one_reboot(rack, worker):
    edits = {"pools.work.disk": "41Gi", "pools.work.disks.data.size": "11Gi"}
    talos, node = rack.plan(WORKER, edits)
    reasons = ("grow the file system on the boot disk to 41 GiB", "grow the file system on disk data to 11 GiB")
    assert talos.pending(node) == Pending(disruptive=reasons)
    disk = rack.guests[WORKER].disk
    hardware = disk.load("hardware")
    hardware["disks"]["vda"]["size"], hardware["disks"]["vdb"]["size"] = 41, 11
    disk.save("hardware", hardware)
    talos.upgrade(node)
    assert (talos.pending(node), worker()) == (Pending(), ["reboot"])


@pytest.mark.parametrize("firmware", ["seabios", "ovmf"])
def test_the_gap_that_the_other_boot_loader_left_is_no_room_to_grow(rack, firmware):
    name = {"seabios": "lab-work-4", "ovmf": "lab-work-5"}[firmware]
    edits = {"pools.work.count": 5, "proxmox.vm.bios": firmware}
    guest = rack.power_on(name, edits)
    talos, node = rack.plan(name, edits)
    talos.join(node, talos.plan.nodes[0])
    assert talos.pending(node) == Pending()
    guest.power_cut()


@pytest.mark.parametrize(
    ("kubelet", "ailment"),
    [
        ({"extraArgs": {"max-podz": "9"}}, "kubelet is not running"),
        pytest.param(
            {"extraArgs": {"cert-dir": "/var/a"}}, "Talos has not given kubelet its --cert-dir", marks=pytest.mark.slow
        ),
        pytest.param(
            {"extraConfig": {"maxPodz": 9}},
            "Talos has not given kubelet its extraConfig.maxPodz",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_bad_kubelet_setting_is_an_ailment_that_the_revert_mends(rack, worker, kubelet, ailment):
    rack.await_health(WORKER)
    talos, node = rack.plan(WORKER, {"pools.work.talos.patches": [{"machine": {"kubelet": kubelet}}]})
    talos.update(node)
    assert talos.ailment(node).startswith(ailment)
    assert talos.probe(node) is Presence.MEMBER
    talos, node = rack.plan(WORKER)
    talos.update(node)
    rack.await_health(WORKER)
    assert (talos.pending(node), worker()) == (Pending(), [])


@pytest.mark.parametrize(("client", "passed"), [("1.12.6", False), ("1.13.9", True)])
def test_a_talosctl_that_would_drain_is_told_not_to(rack, worker, monkeypatch, tmp_path, client, passed):
    (wrapper := tmp_path / "talosctl").write_text(f"""#!/bin/sh
case "$1 $2" in
"version --client") echo Talos v{client} ;;
upgrade*) echo "refused $*" >&2; exit 1 ;;
*) exec {shutil.which("talosctl")} "$@" ;;
esac
""")
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    talos, node = rack.plan(WORKER, {"cluster.talos.version": "1.13.9"})
    with pytest.raises(NodeError, match="refused upgrade") as failure:
        talos.upgrade(node)
    assert ("--drain=false" in str(failure.value)) is passed


def test_a_volume_that_a_patch_caps_is_not_rebooted_for_ever(rack, worker):
    cap = {"apiVersion": "v1alpha1", "kind": "VolumeConfig", "name": "EPHEMERAL", "provisioning": {"maxSize": "9GiB"}}
    talos, node = rack.plan(WORKER, {"pools.work.disk": "90Gi", "pools.work.talos.patches": [cap]})
    assert not talos.pending(node).disruptive


def test_an_upgrade_that_talos_rolled_back_is_an_error(rack, worker):
    talos, node = rack.plan(WORKER, {"cluster.talos.version": "1.12.7"})
    (fault := rack.guests[WORKER].disk.fault("rollback")).touch()
    try:
        with pytest.raises(NodeError, match=r"upgrade failed: .*still lacks: Talos 1\.12\.6 -> 1\.12\.7"):
            talos.upgrade(node)
    finally:
        fault.unlink()


def test_a_new_extension_is_submitted_to_the_factory_and_installed(rack, worker):
    talos, node = rack.plan(WORKER, {"pools.work.talos.extensions": ["qemu-guest-agent"]})
    assert talos.pending(node) == Pending(disruptive=("Talos extensions (schematic 37656798 -> ce4c9805)",))
    talos.upgrade(node)
    talos.update(node)
    assert rack.factory.submitted.count(node.talos.schematic_id) == 1
    assert (talos.pending(node), worker()) == (Pending(), ["upgrade"])


def test_logs_hold_the_kubelets_complaint(rack, worker):
    talos, node = rack.plan(WORKER)
    wait_for(lambda: "kubelet: https://192.0.2.10:6443" in talos.logs(node), "the kubelet to miss the API")
    assert talos.logs(node).endswith(f'Talos is running; node "{WORKER}" is not ready')


def test_a_factory_that_is_away_or_gives_other_ids_is_named_with_the_fix(rack, monkeypatch, tmp_path):
    with Factory(tmp_path) as closed:
        talos, node = rack.plan(WORKER, {"cluster.talos.factory": closed.url})
    with pytest.raises(KubewrightError, match=r"cannot be reached .* set cluster\.talos\.factory"):
        talos.announce_image(node)
    monkeypatch.setattr(rack.factory, "owner", b"owner: somebody\n")
    talos, node = rack.plan(WORKER, {"cluster.talos.extensions": ["iscsi-tools"]})
    with pytest.raises(KubewrightError, match="without authentication"):
        talos.announce_image(node)
