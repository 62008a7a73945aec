import pytest

from kubewright.model.errors import KubewrightError, NodeError
from kubewright.operations.reporting.progress import NotYet, hide, redact, together, wait


@pytest.mark.parametrize(
    "secret",
    [
        "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBq\n-----END EC PRIVATE KEY-----",
        "abc123.0123456789abcdef",
        "LS0tLS1CRUdJTiBFQyBQUklWQVRFIEtFWS0tLS0tCg==",
    ],
)
def test_secrets_are_redacted_by_their_shape(secret):
    assert redact(f"before {secret} after") == "before [secret] after"


def test_a_hidden_value_is_redacted_and_a_huge_line_is_cut():
    hide("3f2a-token-value")
    assert redact("401 for 3f2a-token-value") == "401 for [secret]"
    assert len(redact("x" * 70_000)) < 1000


@pytest.mark.usefixtures("simulated")
def test_a_wait_that_runs_out_names_the_node_the_stage_and_the_last_reason(capsys):
    def never():
        raise NotYet("the kubelet is silent")

    with pytest.raises(NodeError, match="dev-work-1: waiting for Ready failed: after 60 s, the kubelet is silent"):
        wait("dev-work-1", "Ready", never, timeout=60)
    assert "dev-work-1: waiting for Ready (20 s): the kubelet is silent" in capsys.readouterr().err


def test_every_failure_of_parallel_work_is_reported():
    def fail(name):
        raise NodeError(name, "join", "no route", "first line\nlast line")

    with pytest.raises(KubewrightError, match=r"(?s)a: join failed: no route.*    last line\nb: join failed"):
        together(fail, ["a", "b"])
