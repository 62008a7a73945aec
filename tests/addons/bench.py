"""The add-ons in a scratch project: the real engine, tls and kubernetes providers, and a real API server."""

import base64
import json
import shutil
from pathlib import Path

import yaml
from cryptography import x509

from kubewright.model.addons.values import nested
from kubewright.model.merge import merge
from tests.addons import charts, plans
from tests.lab import Project
from tests.model import samples

# What Talos does outside kube-system.
POD_SECURITY = """
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
      exemptions: {namespaces: [kube-system]}
"""


class Program(Project):
    """Any program, with the small chart in its folder."""

    def __init__(self, folder, api, program, config=None):
        super().__init__(folder, {"token": plans.TOKEN} | (config or {}), program=program)
        self.set_secret("token", plans.TOKEN)
        self.env |= {f"HELM_{kind}_HOME": str(self.folder / ".helm") for kind in ("CACHE", "CONFIG", "DATA")}
        self.api = api
        shutil.copytree(charts.SMALL, self.folder / "small")

    def get(self, kind, name, namespace="kube-system"):
        found = self.api.kubectl("get", kind, name, "-n", namespace, "-o", "json", "--ignore-not-found")
        return json.loads(found) if found.strip() else None

    def values(self, release, namespace="kube-system"):
        """What the small chart was rendered with."""
        return json.loads(self.get("configmap", release, namespace)["data"]["values"])

    def secret(self, name, namespace="kube-system"):
        data = self.get("secret", name, namespace)["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def chain(self, name, namespace="kube-system"):
        """A Secret's certificate and its authority, once the signature is checked."""
        secret = self.secret(name, namespace)
        leaf, authority = (x509.load_pem_x509_certificate(secret[key]) for key in ("tls.crt", "ca.crt"))
        leaf.verify_directly_issued_by(authority)
        return leaf, authority

    def assert_hidden(self, *secrets):
        text = self.state_text() + self.log
        assert "ciphertext" in text
        # "LS0tLS1CRUdJTiBFQyBQUklW" starts an EC key's PEM in base64.
        for secret in ("PRIVATE KEY", "LS0tLS1CRUdJTiBFQyBQUklW", *secrets):
            shown = secret in text or base64.b64encode(secret.encode()).decode() in text
            assert not shown, f"{secret} is in the state or the log"

    def edit_state(self, change):
        """`change` gets the list of resources, and edits it in place."""
        file = self.folder / "state.json"
        self.pulumi("stack", "export", "--file", file)
        state = json.loads(file.read_text())
        change(state["deployment"]["resources"])
        file.write_text(json.dumps(state))
        self.pulumi("stack", "import", "--file", file)


class Bench(Program):
    """A Cluster's add-ons, from a Plan."""

    def __init__(self, folder, api, changes, secret_values=False):
        super().__init__(
            folder, api, Path(__file__).with_name("program.py").read_text(), {"secretValues": secret_values}
        )
        self.changes = changes
        shutil.copy(api.kubeconfig, self.folder / "admin.conf")
        self._write_plan()

    def edit(self, path, value):
        """Replace one field of the Plan."""
        self.changes = merge(self.changes, nested(path, None), nested(path, value))
        self._write_plan()

    def _write_plan(self):
        self.plan = plans.plan(**self.changes)
        (self.folder / "plan.json").write_text(self.plan.model_dump_json())


class StackBench(Program):
    """A Cluster's add-ons, from the sections of a stack file and the files that they name."""

    def __init__(self, folder, api, edits):
        sections = {key.partition(":")[2]: value for key, value in samples.config(edits).items()}
        super().__init__(folder, api, Path(__file__).with_name("stack_program.py").read_text(), sections)
        self.unset("token")
        shutil.copy(api.kubeconfig, self.folder / "admin.conf")

    def write(self, path, *documents):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(yaml.safe_dump_all(documents))


def names(certificate):
    extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return extension.value.get_values_for_type(x509.DNSName)
