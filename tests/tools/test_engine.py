"""The installed engine, language host and plugins together."""

import json
import os
import subprocess

from cryptography import x509

from kubewright.tools.setup import layout, stack
from kubewright.tools.setup.store import Store
from tests.lab import tools

PROGRAM = """
import os
import pulumi, pulumi_tls as tls
from pulumi_command import local

key = tls.PrivateKey("key", algorithm="ECDSA", ecdsa_curve="P256")
ca = tls.SelfSignedCert("ca", private_key_pem=key.private_key_pem, subject={"common_name": os.environ["SUBJECT"]},
                        validity_period_hours=24, allowed_uses=["cert_signing"], is_ca_certificate=True)
local.Command("step", create="wc -l", update="true", stdin=key.private_key_pem, triggers=[ca.cert_pem])
pulumi.export("kubeconfig", pulumi.Output.secret(ca.cert_pem))
"""


def test_a_certificate_authority_and_a_command(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: kubewright\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    store = Store(tmp_path)
    store.create()

    def pulumi(*arguments, subject="first"):
        env = os.environ | tools.environment() | Store(tmp_path).variables() | {"SUBJECT": subject}
        result = subprocess.run(["pulumi", *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    pulumi("stack", "init", "dev")
    assert "warning" not in pulumi("up", "--yes", "--skip-preview")

    state = (store.folder / "state/.pulumi/stacks/kubewright/dev.json").read_text()
    assert "PRIVATE KEY" not in state
    (ca,) = (each for each in json.loads(state)["checkpoint"]["latest"]["resources"] if each["urn"].endswith("::ca"))
    # The released plugin's shape, so that moving to it replaces no authority.
    assert ca["inputs"]["subject"]["commonName"] == ca["outputs"]["subject"]["commonName"] == "first"
    assert '"subjects"' not in state

    steps = json.loads(pulumi("preview", "--json", subject="second"))["steps"]
    replaced = {step["urn"].rpartition("::")[2]: step for step in steps if step["op"] == "replace"}
    assert set(replaced) == {"ca", "step"}
    assert all(path.partition(".")[0] != "subjects" for path in replaced["ca"]["replaceReasons"])
    pulumi("preview", "--refresh", "--expect-no-changes")

    monkeypatch.setattr(layout, "pulumi_home", lambda home: tmp_path / "home")
    assert stack.write_credentials(tmp_path, "dev") == ["kubeconfig"]
    written = store.folder / "kubeconfig"
    assert written.resolve().name == "dev.kubeconfig"
    assert written.stat().st_mode & 0o077 == 0
    assert x509.load_pem_x509_certificate(written.read_bytes()).subject.rfc4514_string() == "CN=first"
