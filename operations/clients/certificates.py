"""Short-lived client certificates, made in memory, so that a step never depends on one that may have expired."""

import ssl
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Authority, Identity
from kubewright.operations.clients.https import mutual_tls


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def throwaway_authority() -> Authority:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "throwaway")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate = builder.add_extension(x509.BasicConstraints(True, None), critical=True).sign(key, hashes.SHA256())
    return Authority(certificate=certificate.public_bytes(serialization.Encoding.PEM).decode(), key=_pem(key))


def throwaway_identity(supplied: Mapping[str, Authority] = {}) -> Identity:
    """For checking or showing a stack that has no identity yet."""
    spare = throwaway_authority()
    authorities = {**dict.fromkeys(("kubernetes", "etcd", "front_proxy", "talos"), spare), **supplied}
    return Identity.model_validate(authorities | {"service_account_key": spare.key, "seed": spare.key})


def issue_client(authority: Authority, name: str, groups: Sequence[str] = ()) -> tuple[str, str]:
    """A certificate that lasts a week, longer than any rollout, and its key; both PEM."""
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey):
        raise KubewrightError("identity: an authority's key must be ECDSA, RSA or Ed25519")
    key = ec.generate_private_key(ec.SECP256R1())
    subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([*subject, x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .issuer_name(x509.load_pem_x509_certificate(authority.certificate.encode()).subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # a new machine's clock may lag
        .not_valid_after(now + timedelta(days=7))
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode(), _pem(key)


def client_context(authority: Authority, name: str, groups: Sequence[str] = ()) -> ssl.SSLContext:
    """Trusts this authority alone, and logs in with a certificate from it."""
    return mutual_tls(authority.certificate, *issue_client(authority, name, groups))
