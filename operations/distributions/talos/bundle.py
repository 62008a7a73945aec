"""Talos's secrets bundle, made from the cluster's identity."""

import base64
import string
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kubewright.model.errors import KubewrightError
from kubewright.model.identity import Authority, Identity
from kubewright.model.placeholders import PLACEHOLDER
from kubewright.operations.reporting.progress import hide

_ALPHABET = string.ascii_lowercase + string.digits
_SECRETBOX = "secrets.secretboxencryptionsecret"


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def os_authority(identity: Identity) -> Authority:
    if identity.talos is None:
        raise KubewrightError("identity: there is no Talos authority, so this cluster was not made with Talos")
    return identity.talos


def secrets_bundle(identity: Identity) -> dict[str, Any]:
    """What `talosctl gen secrets` would have written, and the same for the life of the cluster."""
    bundle: dict[str, Any] = {
        "certs": {
            "etcd": _pair(identity.etcd),
            "k8s": _pair(identity.kubernetes),
            "k8saggregator": _pair(identity.front_proxy),
            "k8sserviceaccount": {"key": _key(identity.service_account_key)},
            "os": _pair(os_authority(identity)),
        }
    }
    for path, secret in _small_secrets(identity).items():
        hide(secret)
        section, name = path.split(".")
        bundle.setdefault(section, {})[name] = secret
    return bundle


def without_secrets(config: str, identity: Identity) -> str:
    """talosctl takes only real keys, so the placeholders go in afterwards."""
    pairs = secrets_bundle(identity)["certs"].values()
    for secret in (*(text for pair in pairs for text in pair.values()), *_small_secrets(identity).values()):
        config = config.replace(secret, PLACEHOLDER)
    return config


def _small_secrets(identity: Identity) -> dict[str, str]:
    # Running clusters hold these values: neither the purposes nor the encodings may change.
    derived = {
        "cluster.id": base64.urlsafe_b64encode(identity.derive("talos/cluster.id")).decode(),
        "cluster.secret": base64.b64encode(identity.derive("talos/cluster.secret")).decode(),
        "secrets.bootstraptoken": _token(identity.derive("talos/secrets.bootstraptoken", 22)),
        _SECRETBOX: base64.b64encode(identity.derive(f"talos/{_SECRETBOX}")).decode(),
        "trustdinfo.token": _token(identity.derive("talos/trustdinfo.token", 22)),
    }
    if "secrets.aescbcencryptionsecret" in identity.supplied:
        del derived[_SECRETBOX]  # a bundle may hold only one of the two
    return derived | identity.supplied


def _token(randomness: bytes) -> str:
    text = "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in randomness)
    return f"{text[:6]}.{text[6:]}"


def _pair(authority: Authority) -> dict[str, str]:
    return {"crt": encode(authority.certificate), "key": _key(authority.key)}


def _key(pem: str) -> str:
    """Under the PEM label that Talos itself gives this kind of key."""
    key = serialization.load_pem_private_key(pem.encode(), None)
    edwards = isinstance(key, Ed25519PrivateKey)
    form = serialization.PrivateFormat.PKCS8 if edwards else serialization.PrivateFormat.TraditionalOpenSSL
    text = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    return encode(text.replace("PRIVATE KEY", "ED25519 PRIVATE KEY") if edwards else text)
