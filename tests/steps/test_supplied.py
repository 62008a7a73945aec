import json
import subprocess

import pytest
import yaml
from cryptography import x509

from kubewright.model.errors import ConfigError
from kubewright.model.supplied import read_supplied
from kubewright.operations.clients.certificates import issue_client
from kubewright.tools import node_image


@pytest.fixture(scope="module")
def pki(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    documents = [
        {"kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"}},
        {"kind": "ClusterConfiguration", "certificatesDir": str(folder), "kubernetesVersion": "1.34.3"},
    ]
    config = folder / "kubeadm.yaml"
    config.write_text(yaml.safe_dump_all({"apiVersion": "kubeadm.k8s.io/v1beta4"} | part for part in documents))
    for phase in ("ca", "etcd-ca"):
        kubeadm = node_image.binary("kubeadm", "1.34.3")
        subprocess.run([kubeadm, "init", "phase", "certs", phase, f"--config={config}"], check=True)
    return {name: (folder / name).read_text() for name in ("ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key")}


def assert_signs(authority):
    certificate = x509.load_pem_x509_certificate(issue_client(authority, "someone")[0].encode())
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.certificate.encode()))


def test_talosctls_own_bundle_is_taken_whole(lab, tmp_path):
    subprocess.run(["talosctl", "gen", "secrets", "-o", tmp_path / "secrets.yaml"], check=True)
    text = (tmp_path / "secrets.yaml").read_text()
    supplied = read_supplied(text)
    assert sorted(supplied.authorities) == ["etcd", "front_proxy", "kubernetes", "talos"]
    for authority in supplied.authorities.values():
        assert_signs(authority)
    assert supplied.tokens["secrets.bootstraptoken"] == yaml.safe_load(text)["secrets"]["bootstraptoken"]


def test_kubeadms_files_are_taken_as_far_as_they_are_given(pki):
    supplied = read_supplied(yaml.safe_dump(pki))
    assert sorted(supplied.authorities) == ["etcd", "kubernetes"]
    assert read_supplied(json.dumps(pki, indent="\t")) == supplied
    assert supplied.service_account_key is None
    assert_signs(supplied.authorities["kubernetes"])


def test_bad_input_is_named_and_never_echoed(pki):
    for value, message in [
        (pki | {"ca.key": pki["etcd/ca.key"]}, "ca.key is not the key of ca.crt"),
        ({"ca.crt": pki["ca.crt"]}, "ca.key is missing"),
        (pki | {pki["ca.key"]: "pasted wrong"}, "unknown entry"),
        (pki["ca.key"], "not a YAML mapping"),
        ({"certs": {"k8s": {"crt": "!"}}}, "certs.k8s.key is missing"),
    ]:
        with pytest.raises(ConfigError, match=message) as caught:
            read_supplied(value)
        assert pki["ca.key"].splitlines()[1] not in str(caught.value)
