"""The certificates that a node issues to itself from the authorities in its config."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tests.talos.double.config import pem


def issue(folder, name, authority, names=(), group=None):
    """Returns the paths of the CA, the certificate and its key. With no authority, it signs itself."""
    key = signer = ec.generate_private_key(ec.SECP256R1())
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    subject = issuer = x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, name)])
    if authority:
        signer = serialization.load_pem_private_key(pem(authority["key"]).encode(), None)
        issuer = x509.load_pem_x509_certificate(pem(authority["crt"]).encode()).subject
    now = datetime.datetime.now(datetime.UTC)
    hour, usages = datetime.timedelta(hours=1), [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - hour, now + 365 * 24 * hour
        )
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        .add_extension(x509.SubjectAlternativeName([_alternative(each) for each in ("localhost", *names)]), False)
        .sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    )
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.{ending}" for ending in ("ca", "crt", "key")]
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    paths[0].write_text(pem(authority["crt"]) if authority else "")
    paths[1].write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    paths[2].write_bytes(key.private_bytes(*form))
    return paths


def _alternative(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
