"""When a member is due for an upgrade or new certificates, and when that is refused."""

import subprocess
from datetime import date, timedelta

import pytest

from kubewright.model.errors import NodeError
from kubewright.operations.distributions.kubeadm import documents, layout, reaching, upgrades
from kubewright.tools import node_image
from tests.kubeadm import jobs

PLAN = jobs.plan()
CONTROL, WORKER = PLAN.nodes[0], PLAN.nodes[-1]
TODAY = date.today()


def versions(kubelet, *images):
    return "\n".join([f"Kubernetes v{kubelet}", *(f"    image: registry.k8s.io/kube-apiserver:v{v}" for v in images)])


def upgrade_due(running, unfinished=""):
    return upgrades.due(WORKER, {"versions": running, "unfinished": unfinished}, TODAY).upgrade


@pytest.mark.parametrize(
    ("running", "unfinished", "reason"),
    [
        (versions("1.34.3", "1.34.3"), "", None),
        (versions("1.33.4", "1.33.4"), "", "Kubernetes 1.33.4 -> 1.34.3"),
        (versions("1.33.4", "1.34.3"), "", "Kubernetes 1.33.4 -> 1.34.3"),
        (versions("1.34.10"), "", "Kubernetes 1.34.10 -> 1.34.3"),
        (versions("1.34.3"), layout.UPGRADING, "an upgrade was interrupted"),
    ],
)
def test_an_upgrade_is_due_until_all_of_it_is_done(running, unfinished, reason):
    assert upgrade_due(running, unfinished) == reason


@pytest.mark.parametrize(("kubelet", "new_minor"), [("1.33.4", True), ("1.34.0", False)])
def test_a_minor_is_new_until_the_kubelet_has_it(kubelet, new_minor):
    assert (
        upgrades.due(WORKER, {"versions": versions(kubelet, "1.34.3"), "unfinished": ""}, TODAY).new_minor is new_minor
    )


def test_reverting_a_half_done_upgrade_says_to_finish_it():
    with pytest.raises(NodeError, match=r"cannot go back to 1\.34\.3; set cluster\.kubernetesVersion to 1\.35\.0"):
        upgrade_due(versions("1.34.3", "1.35.0"))


def test_a_node_that_was_held_too_long_cannot_skip_a_minor():
    with pytest.raises(NodeError, match=r"go to 1\.33 first"):
        upgrade_due(versions("1.32.3"))


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    """A control plane's answers, with certificates from the real kubeadm."""
    folder = tmp_path_factory.mktemp("pki")
    config = documents.certificates(documents.source(PLAN, CONTROL)).replace(
        "clusterName:", f"certificatesDir: {folder}\nclusterName:"
    )
    (folder / "config.yaml").write_text(config)
    command = [node_image.binary("kubeadm", jobs.VERSION), "init", "phase", "certs", "all"]
    subprocess.run([*command, "--config", folder / "config.yaml"], check=True, capture_output=True)
    serving = (folder / "apiserver.crt").read_text()
    leaves = serving + (folder / "etcd/peer.crt").read_text()
    return {"versions": versions("1.34.3"), "unfinished": "", "serving": serving, "leaves": leaves, "clients": ""}


def test_certificates_are_renewed_only_when_they_near_their_end(issued):
    assert upgrades.due(CONTROL, issued, TODAY + timedelta(360)).renewal is None
    assert upgrades.due(CONTROL, issued, TODAY + timedelta(370)).renewal.startswith("certificates expire on")


@pytest.mark.parametrize(
    ("cluster", "noted", "edits"),
    [
        ({}, "", None),
        ({"endpoint": "https://k8s.example.org:6443"}, "", "+k8s.example.org"),
        ({"apiNames": ["a.example.org", "2001:db8::7"]}, "", "+2001:db8::7, +a.example.org"),
        ({}, "gone.example.org", "-gone.example.org"),
        ({}, PLAN.network.vip, None),
    ],
)
def test_a_certificate_is_reissued_for_a_new_name_and_for_a_removed_one(issued, cluster, noted, edits):
    reason = reaching.wrong_names(jobs.plan(cluster=cluster), CONTROL, issued | {"names": noted})
    assert reason == (edits and f"the API server's certificate ({edits})")
