"""What people bring along from talhelper, OpenTofu, kubitect and Kubespray."""

import pytest

from kubewright.model import files, load, rules
from kubewright.tools.project_files import OnDisk
from tests.model.samples import KUBEADM, LIBVIRT, SSH_KEY, plan, problems


@pytest.mark.parametrize(
    ("edits", "fix"),
    [
        ({"proxmox.vm.agent": True}, "list qemu-guest-agent in talos.extensions"),
        ({"proxmox.vm.onboot": True}, "always start with their host"),
        ({"cluster.talos.secureboot": True}, "neither Secure Boot nor a TPM"),
        ({"pools.work.template": 9000}, "as image.url or image.path"),
        ({"pools.work.nodes.lab-work-1.install_disk": "/dev/sda"}, "installed already"),
        ({"pools.work.nodes.lab-work-1.hostname": "a"}, "its key under the pool's `nodes`"),
        ({"pools.work.nodes.lab-work-1.bridge": "vmbr3"}, "all nodes share the one under `network`"),
        ({"pools.work.disks.data": {"size": "9Gi", "pool": "slow"}}, "a node's disks share one storage"),
        ({"addons.metricsServer.template": "a"}, "the keys here are"),
        (LIBVIRT | {"libvirt.pool": "/var/vms"}, "define a pool on it first"),
        ({"network.cni": "Calico"}, "is not built in; with `none`, give its chart"),
        (KUBEADM | {"network.cni": "flannel"}, "at `stage: network`"),
    ],
)
def test_another_tools_key_is_answered_with_ours(edits, fix):
    (message,) = problems(edits)
    assert fix in message


@pytest.mark.parametrize(("pods", "refused"), [("150", True), (150, False)])
def test_a_quoted_number_for_talos_kubelet_is_refused(pods, refused):
    patch = {"machine": {"kubelet": {"extraConfig": {"maxPods": pods, "reservedSystemCPUs": "0"}}}}
    found = rules.mistakes(plan({"cluster.talos.patches": [patch]}))
    assert ["extraConfig.maxPods is text" in each for each in found] == [True] * refused


def test_an_ssh_key_comes_from_a_file_and_a_private_one_is_not_shown(tmp_path):
    (tmp_path / "id.pub").write_bytes(f"{SSH_KEY}\r\n".encode())
    (tmp_path / "id").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\nhidden\n")
    with files.reading(OnDisk(tmp_path)):
        assert plan(KUBEADM | {"cluster.sshKeys": "@id.pub"}).ssh_keys == (SSH_KEY,)
        (message,) = problems(KUBEADM | {"cluster.sshKeys": "@id"})
    assert "is not an SSH public key" in message and "hidden" not in message


def manifest(contents):
    return {"cluster.talos.patches": [{"cluster": {"inlineManifests": [{"name": "a", "contents": contents}]}}]}


@pytest.mark.parametrize(
    ("edits", "place"),
    [
        (
            {"pools.control.talos.patches": ["cluster:\n  apiServer:\n    extraArgs:\n      oidc-client-id: ${ID}"]},
            "pools.control.talos.patches[0]: line 4 of its text: cluster.apiServer.extraArgs.oidc-client-id",
        ),
        (
            manifest("data:\n  token: ${token}\nkind: Secret"),
            "cluster.talos.patches[0]: cluster.inlineManifests.contents",
        ),
        ({"addons.cilium.values.cluster.name": "${name}"}, "addons.cilium: cluster.name"),
    ],
)
def test_an_unfilled_variable_is_named_once(edits, place):
    (warning,) = load.warnings(plan(edits))
    assert warning.startswith(f"{place} holds a ${{VARIABLE}}, which is not filled in")


def test_the_variables_of_scripts_and_of_own_charts_pass():
    chart = {"chart": "oci://example.org/grafana", "version": "1.0.0", "values": {"password": "${PASSWORD}"}}
    assert load.warnings(plan(manifest('run: |\n  echo "${HOME}"\n  A=${B}') | {"addons.charts.a": chart})) == []
