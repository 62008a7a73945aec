"""The keys and certificates of a test's API server."""

import base64
import datetime
import ipaddress
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


@dataclass(frozen=True)
class Certificates:
    """Paths of PEM files. The admin's certificate is in the group system:masters."""

    ca: Path
    server: Path
    server_key: Path
    admin: Path
    admin_key: Path
    service_account_key: Path

    @classmethod
    def create(cls, folder, names=("127.0.0.1",), ca=None, ca_key=None, service_account_key=None):
        """Issues them for these addresses or host names, from the given CA (PEM text or bytes) or a new one."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if ca:
            issuer = x509.load_pem_x509_certificate(_bytes(ca))
            signer = serialization.load_pem_private_key(_bytes(ca_key), None)
        else:
            signer = _new_key()
            issuer = _sign("test-ca", signer, signer, None, x509.BasicConstraints(ca=True, path_length=None))
        server_key, admin_key = _new_key(), _new_key()
        alternatives = x509.SubjectAlternativeName([_alternative(str(name)) for name in names])
        client = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        contents = {
            "ca": issuer.public_bytes(serialization.Encoding.PEM),
            "server": _sign("kube-apiserver", server_key, signer, issuer, alternatives),
            "server_key": _key_pem(server_key),
            "admin": _sign("admin", admin_key, signer, issuer, client, group="system:masters"),
            "admin_key": _key_pem(admin_key),
            "service_account_key": _bytes(service_account_key or _key_pem(_new_key())),
        }
        for name, content in contents.items():
            pem = content if isinstance(content, bytes) else content.public_bytes(serialization.Encoding.PEM)
            (folder / f"{name}.pem").write_bytes(pem)
        return cls(**{name: folder / f"{name}.pem" for name in contents})

    def kubeconfig(self, url):
        """The text of the admin's kubeconfig, which refers to no file."""
        ca, admin, key = (
            base64.b64encode(path.read_bytes()).decode() for path in (self.ca, self.admin, self.admin_key)
        )
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority-data": ca}}],
            "users": [{"name": "admin", "user": {"client-certificate-data": admin, "client-key-data": key}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        return yaml.safe_dump(document)


def _bytes(pem):
    return pem.encode() if isinstance(pem, str) else pem


def _new_key():
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def _alternative(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _sign(name, key, signer, issuer, extension, group=None):
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    subject = x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, name)])
    now = datetime.datetime.now(datetime.UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=30))
        .add_extension(extension, critical=issuer is None)
    )
    return builder.sign(signer, hashes.SHA256())
