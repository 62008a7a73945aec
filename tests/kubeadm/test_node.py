"""SSH and the scripts, against the real sshd, dash and systemd of one container node."""

import functools
import hashlib
import http.server
import io
import os
import subprocess
import threading

import pytest

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.model.identity import public_line
from kubewright.model.plan import Image, Libvirt
from kubewright.operations.clients.ssh import Ssh, Unreachable, WrongHostKey
from kubewright.operations.distributions.bare import Bare
from kubewright.operations.distributions.base import Presence
from kubewright.operations.distributions.kubeadm import Kubeadm, foresight, layout, software
from kubewright.operations.distributions.linux_scripts import write
from tests.kubeadm import containers, jobs
from tests.lab import wait_for

PLAN, IDENTITY = jobs.plan(control_planes=1), jobs.identity()
NODE = PLAN.nodes[0]
AWKWARD = 'it\'s "$(touch /pwned)" `touch /pwned` \\n %s\n}\nEOF\n'
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILaqN5WRiRMruDv7CkwO1fmpEaPvMGlgDrgBBHBlU0lB"
MIRRORS = {"mirror.test": ("http://192.0.2.1:9",)}
OWN_IMAGE = Image(name="own.qcow2", url="https://images.test/own.qcow2", preinstalled=True)


def inside(script):
    return containers.shell(NODE, script)


def distribution(kind=Kubeadm, **changes):
    return kind(jobs.job(PLAN.model_copy(update=changes), IDENTITY))


@pytest.fixture(scope="module")
def kubeadm(docker):
    containers.create(PLAN, IDENTITY, NODE)
    kubeadm = distribution()
    wait_for(lambda: kubeadm.probe(NODE) is Presence.BLANK, "the node to boot")
    yield kubeadm
    kubeadm.ssh.close()


def test_another_host_key_is_an_error_that_says_so(kubeadm):
    stranger = NODE.model_copy(update={"birth": "0"})
    with pytest.raises(WrongHostKey, match=r"192\.0\.2\.11 answers with the SSH host key SHA256:.*another machine"):
        kubeadm.probe(stranger)


def test_an_address_where_nothing_answers_is_unreachable(kubeadm):
    nobody = NODE.model_copy(update={"address": PLAN.network.gateway})
    assert kubeadm.probe(nobody) is Presence.UNREACHABLE
    assert "no SSH at 192.0.2.1" in kubeadm.logs(nobody)
    assert "no SSH at 192.0.2.1" in kubeadm.ailment(nobody)


def test_text_stays_text_and_is_in_no_command_line(kubeadm):
    script = write("/root/a 'b'/$c", AWKWARD, "600") + "\ncat /proc/[0-9]*/cmdline 2>/dev/null >/root/seen || true"
    kubeadm.work(NODE, "writing", script)
    assert inside("cat /root/a*/?c; stat -c %a /root/a*/?c; ls /pwned") == AWKWARD + "600\n"
    seen = inside("cat /root/seen")
    assert "sshd" in seen
    assert "pwned" not in seen


def test_a_large_upload_arrives_whole(kubeadm):
    data = os.urandom(5 << 20)
    kubeadm.ssh.upload(NODE, "upload", io.BytesIO(data), "/root/new folder/data")
    assert inside("sha256sum <'/root/new folder/data'").split()[0] == hashlib.sha256(data).hexdigest()


def test_a_failure_names_the_node_the_stage_and_the_reason(kubeadm):
    with pytest.raises(NodeError, match=r"test-control-1: trying failed: exit code 3\n    the reason$"):
        kubeadm.work(NODE, "trying", "echo the reason; sh -c 'exit 3'; echo never")


def test_work_outlives_its_step_and_the_next_step_waits_for_it(kubeadm):
    killed, failures = distribution(), []

    def step():
        script = f"mkdir -p /var/lib/kubewright; touch {layout.INCOMPLETE}; until [ -e /root/go ]; do sleep 0.1; done"
        try:
            killed.work(NODE, "joining", f"{script}; echo survived; touch /root/finished")
        except Unreachable as failure:
            failures.append(failure)

    thread = threading.Thread(target=step)
    thread.start()
    wait_for(lambda: inside(f"ls {layout.INCOMPLETE}"), "the work to begin")
    killed.ssh.close()
    thread.join()
    assert failures
    assert kubeadm.probe(NODE) is Presence.UNREACHABLE
    inside("touch /root/go")
    kubeadm.work(NODE, "following", "test -e /root/finished")
    assert kubeadm.probe(NODE) is Presence.PARTIAL
    kubeadm.reset(NODE)
    assert kubeadm.probe(NODE) is Presence.BLANK


def test_etcds_data_makes_a_member_even_without_our_records(kubeadm):
    inside("rm -rf /var/lib/kubewright; mkdir -p /var/lib/etcd/member")
    assert kubeadm.probe(NODE) is Presence.MEMBER
    kubeadm.bootstrap(NODE, None)
    assert inside("ls /etc/kubernetes/pki") == ""
    inside("rm -r /var/lib/etcd")


def test_an_image_that_falls_short_is_told_all_that_it_lacks(kubeadm):
    hidden = "/usr/sbin/runc /usr/sbin/keepalived /opt/cni/bin/portmap"
    inside(f"for file in {hidden}; do mv $file $file.hidden; done")
    try:
        with pytest.raises(NodeError) as failure:
            distribution().provision(NODE.model_copy(update={"kubernetes_version": "1.34.1"}))
    finally:
        inside("for file in /usr/sbin/*.hidden /opt/cni/bin/*.hidden; do mv $file ${file%.hidden}; done")
    for lack in ("runc on", "keepalived on", "kubeadm 1.34.1 on", "kubelet 1.34.1 on", "CNI plugins portmap in"):
        assert lack in str(failure.value)


def test_keys_come_and_go_and_those_added_by_hand_stay(kubeadm):
    inside(f"echo '{KEY} by hand' >>/root/.ssh/authorized_keys")
    awkward = f"{KEY} it's $(touch /pwned)"
    for keys in ((f"{KEY} first", awkward), (awkward,), ()):
        bare = distribution(Bare, ssh_keys=keys)
        assert "SSH keys" in bare.pending(NODE).live
        bare.update(NODE)
        assert not bare.pending(NODE)
        found = inside("cat /root/.ssh/authorized_keys; ls /pwned").splitlines()
        assert found == [public_line(IDENTITY.ssh_key), f"{KEY} by hand", *keys]


def test_mirrors_come_and_go(kubeadm):
    mirrored = distribution(registry_mirrors={"docker.io": ("http://192.0.2.1:9/v2/it's$(id)",)})
    mirrored.apply(NODE, "update", [software.mirrors(mirrored.plan)])
    pull = inside(f"timeout 3 ctr --debug images pull --hosts-dir {layout.MIRRORS} docker.io/library/a:1 2>&1")
    assert "http://192.0.2.1:9/v2/it's$(id)/library/a/manifests/1" in pull
    kubeadm.apply(NODE, "update", [software.mirrors(PLAN)])
    assert inside(f"ls {layout.MIRRORS}/*/hosts.toml") == ""


def running(plan=PLAN, disrupting=(), **changes):
    """For an established cluster of this one node."""
    job = jobs.job(plan.model_copy(update={"nodes": (NODE,)} | changes), IDENTITY)
    run = job.run.model_copy(update={"established": True, "disrupting": disrupting})
    return Kubeadm(job.model_copy(update={"run": run}))


def containerd_pid():
    return inside("systemctl show --value -p MainPID containerd")


def where_containerd_looks():
    """What the running daemon logged of its CRI configuration, which a file on disk does not show."""
    invocation = "_SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID containerd)"
    return inside(f"journalctl --sync; journalctl -o cat {invocation} | grep -o 'Registry:{{ConfigPath:[^ ]*'").strip()


@pytest.fixture
def restored(kubeadm):
    # Forgetting earlier starts, of which systemd allows five in ten seconds.
    inside(f"cp {layout.CONTAINERD} /root/config.toml; systemctl reset-failed containerd")
    yield
    inside(f"cp /root/config.toml {layout.CONTAINERD}; rm -f {layout.ORIGIN}; systemctl restart containerd")
    kubeadm.apply(NODE, "update", [software.mirrors(PLAN)])


@pytest.fixture
def earlier_image(restored):
    inside(f"sed -i '/registry]/d; /config_path/d' {layout.CONTAINERD}; systemctl restart containerd")
    assert where_containerd_looks() == "Registry:{ConfigPath:"


def test_the_node_image_takes_mirrors_with_no_restart(restored):
    mirrored, before = running(registry_mirrors=MIRRORS), containerd_pid()
    assert mirrored.findings() == []
    mirrored.update(NODE)
    assert (containerd_pid(), where_containerd_looks()) == (before, f"Registry:{{ConfigPath:{layout.MIRRORS}")


def test_a_container_of_an_earlier_image_is_restarted_only_for_an_edit_of_the_mirrors(earlier_image):
    mirrored, before = running(registry_mirrors=MIRRORS), containerd_pid()
    running().update(NODE)
    mirrored.apply(NODE, "update", [software.mirrors(mirrored.plan)])  # as release 0.1.0 did
    mirrored.update(NODE)
    assert containerd_pid() == before
    (finding,) = mirrored.findings()
    assert not finding.blocking
    assert "test-control-1: cluster.registryMirrors has no effect" in finding.problem

    edited = running(registry_mirrors=MIRRORS | {"other.test": ("http://192.0.2.1:9",)})
    assert edited.findings() == []
    edited.update(NODE)
    assert where_containerd_looks() == f"Registry:{{ConfigPath:{layout.MIRRORS}"
    assert edited.findings() == []


def test_mirrors_that_a_vm_would_ignore_are_refused_unless_it_has_them_already(earlier_image):
    mirrored = running(registry_mirrors=MIRRORS, docker=None, libvirt=Libvirt(hosts={}))
    assert [finding.blocking for finding in mirrored.findings()] == [True]
    with pytest.raises(NodeError, match="lacks config_path"):
        mirrored.update(NODE)
    assert inside(f"ls {layout.MIRRORS}/*/hosts.toml") == ""
    mirrored.apply(NODE, "update", [software.mirrors(mirrored.plan)])
    assert [finding.blocking for finding in mirrored.findings()] == [False]


def test_a_successor_is_judged_by_a_predecessor_from_the_same_image_only(earlier_image):
    node, mirrored = NODE.model_copy(update={"image": OWN_IMAGE}), running(registry_mirrors=MIRRORS)
    newer = node.model_copy(update={"image": OWN_IMAGE.model_copy(update={"name": "newer.qcow2"})})
    running().check_successor(node, node)
    mirrored.check_successor(NODE, NODE)
    mirrored.check_successor(newer, node)
    mirrored.check_successor(node, node.model_copy(update={"address": PLAN.network.gateway}))
    with pytest.raises(KubewrightError, match=r"the old one stays: .* lacks config_path"):
        mirrored.check_successor(node, node)
    with pytest.raises(KubewrightError, match=r"lacks kubeadm 1\.35\.0"):
        running().check_successor(node.model_copy(update={"kubernetes_version": "1.35.0"}), node)

    # The stack file moved to the newer image one `up` before the rebuild.
    inside(f"echo {foresight.origin(OWN_IMAGE)} >{layout.ORIGIN}")
    mirrored.check_successor(newer, newer)
    with pytest.raises(KubewrightError, match="lacks config_path"):
        mirrored.check_successor(node, newer)


def test_a_successor_that_could_not_download_kubernetes_is_refused(kubeadm):
    stock = NODE.model_copy(update={"image": OWN_IMAGE.model_copy(update={"preinstalled": False})})
    inside(f"mkdir -p /root/release/v{jobs.VERSION}/bin/linux/amd64")
    local = running(kubernetes_downloads="file:///root/release")
    with pytest.raises(KubewrightError, match=r"the old one stays: (?s:.*)cannot download .*kubeadm\.sha256"):
        local.check_successor(stock, stock)
    inside("cd /root/release/*/bin/linux/amd64 && touch kubeadm.sha256 kubelet.sha256 kubectl.sha256")
    local.check_successor(stock, stock)


def test_a_kubernetes_that_needs_containerd_2_is_refused_before_the_drain(kubeadm):
    stock = OWN_IMAGE.model_copy(update={"preinstalled": False})
    inside(f"mkdir -p {layout.BIN}; printf '#!/bin/sh\\necho Kubernetes v1.37.1' >{layout.BIN}/kubelet")
    inside(f"chmod +x {layout.BIN}/kubelet")
    worker = NODE.model_copy(update={"image": stock, "role": "worker", "kubernetes_version": "1.37.2"})
    later = worker.model_copy(update={"kubernetes_version": "1.38.0"})
    assert running(nodes=(worker,), disrupting=(NODE.name,)).findings() == []
    assert kubeadm.pending(worker).disruptive
    (finding,) = running(nodes=(later,), disrupting=(NODE.name,)).findings()
    assert finding.blocking
    assert "needs containerd 2" in finding.problem
    with pytest.raises(NodeError, match=r"lacks containerd 2, .* \(it has 1\.7\.\d+\)"):
        kubeadm.pending(later)
    with pytest.raises(KubewrightError, match="lacks containerd 2"):
        kubeadm.check_successor(later, worker)
    inside(f"rm {layout.BIN}/kubelet")


def test_pods_inherit_a_sane_limit_of_open_files(kubeadm, restored):
    def limit():
        return inside("systemctl show --value -p LimitNOFILE containerd").strip()

    assert limit() == "1048576"
    for script in (software.install(PLAN, NODE), software.CATCH_UP):
        inside("rm -r /etc/systemd/system*/containerd.service.d; systemctl daemon-reload")
        assert limit() == "infinity"
        before = containerd_pid()
        kubeadm.work(NODE, "installing", script)
        assert limit() == "1048576"
        assert containerd_pid() != before
    before = containerd_pid()
    kubeadm.work(NODE, "installing", software.CATCH_UP)
    assert containerd_pid() == before


def test_downloads_are_checked_against_their_checksums(kubeadm, tmp_path):
    architecture = inside("dpkg --print-architecture").strip()
    folder = "it's\"$(id)`id`;{a,b}"
    release = tmp_path / folder / f"v1.99.0/bin/linux/{architecture}"
    release.mkdir(parents=True)
    for name in ("kubeadm", "kubelet", "kubectl"):
        (release / name).write_text(name)
        (release / f"{name}.sha256").write_text(hashlib.sha256(name.encode()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer((PLAN.network.gateway, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = f"http://{PLAN.network.gateway}:{server.server_port}/{folder}"
        with pytest.raises(NodeError, match=r"cannot download .*v1\.98\.0"):
            kubeadm.work(NODE, "download", software.download(source, "1.98.0", "/root/bin"))
        (release / "kubelet").write_text("damaged")
        with pytest.raises(NodeError, match="kubelet does not match its published checksum"):
            kubeadm.work(NODE, "download", software.download(source, "1.99.0", "/root/bin"))
        assert inside("find /root/bin -type f -executable") == "/root/bin/kubeadm\n"
        (release / "kubelet").write_text("kubelet")
        kubeadm.work(NODE, "download", software.download(source, "1.99.0", "/root/bin"))
        server.shutdown()
    assert inside("cd /root/bin; cat kubeadm kubelet kubectl") == "kubeadmkubeletkubectl"


def test_a_connection_is_reused_and_reopened_after_a_restart(kubeadm):
    ssh = Ssh(IDENTITY)
    first, second = (ssh.run(NODE, "asking", "echo $SSH_CONNECTION").out for _ in range(2))
    assert first == second
    subprocess.run(["docker", "restart", "-t", "0", NODE.name], check=True, capture_output=True)
    wait_for(lambda: kubeadm.probe(NODE) is Presence.BLANK, "the node to boot")
    assert ssh.run(NODE, "asking", "echo $SSH_CONNECTION").out != first
    ssh.close()
