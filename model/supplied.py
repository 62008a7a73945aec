"""An identity that the user brings: a Talos secrets bundle, or the files of kubeadm's pki folder."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Any

import yaml
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from kubewright.model.errors import ConfigError
from kubewright.model.identity import Authority

_TALOS = {"kubernetes": "k8s", "etcd": "etcd", "front_proxy": "k8saggregator", "talos": "os"}
_KUBEADM = {"kubernetes": "ca", "etcd": "etcd/ca", "front_proxy": "front-proxy-ca"}
_FORMS = "give the output of `talosctl gen secrets`, or YAML that maps ca.crt and ca.key to their PEM text"


@dataclass(frozen=True, repr=False)
class Supplied:
    """Whatever is missing here is generated."""

    authorities: dict[str, Authority] = field(default_factory=dict)
    service_account_key: str | None = None
    tokens: dict[str, str] = field(default_factory=dict)

    @property
    def digest(self) -> str | None:
        """Tells one supplied identity from another, and gives away nothing."""
        parts = [f"{name}={a.certificate}" for name, a in sorted(self.authorities.items())]
        parts += [self.service_account_key or "", *(f"{path}={token}" for path, token in sorted(self.tokens.items()))]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16] if self.authorities else None


def _key(name: str, text: Any) -> str:
    pem = str(text).replace("ED25519 PRIVATE KEY", "PRIVATE KEY").strip() + "\n"  # Talos's own label for PKCS#8
    try:
        serialization.load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ConfigError([f"identity: {name} is missing or not an unencrypted PEM private key; {_FORMS}"]) from None
    return pem


def _authority(name: str, certificate: Any, key: Any) -> Authority:
    pem = _key(f"{name}.key", key)
    try:
        loaded = x509.load_pem_x509_certificate(str(certificate).encode())
    except ValueError:
        raise ConfigError([f"identity: {name}.crt is missing or not a PEM certificate; {_FORMS}"]) from None
    if loaded.public_key() != serialization.load_pem_private_key(pem.encode(), None).public_key():
        raise ConfigError([f"identity: {name}.key is not the key of {name}.crt; give the pair that belongs together"])
    return Authority(certificate=loaded.public_bytes(serialization.Encoding.PEM).decode(), key=pem)


def _from_talos(bundle: dict[str, Any]) -> Supplied:
    def text(name: str, part: str) -> str:
        try:
            return base64.b64decode(bundle["certs"][name][part]).decode()
        except (KeyError, TypeError, ValueError):
            raise ConfigError([f"identity: certs.{name}.{part} is missing or not base64; {_FORMS}"]) from None

    sections = {name: bundle.get(name) for name in ("cluster", "secrets", "trustdinfo")}
    return Supplied(
        {ours: _authority(f"certs.{name}", text(name, "crt"), text(name, "key")) for ours, name in _TALOS.items()},
        _key("certs.k8sserviceaccount.key", text("k8sserviceaccount", "key")),
        {f"{name}.{k}": str(v) for name, part in sections.items() if isinstance(part, dict) for k, v in part.items()},
    )


def _from_kubeadm(files: dict[str, Any]) -> Supplied:
    known = [*(f"{name}.{part}" for name in _KUBEADM.values() for part in ("crt", "key")), "sa.key"]
    if any(name not in known for name in files):  # not quoted: a mangled paste may make a key's text the name
        raise ConfigError([f"identity: holds an unknown entry; the known ones are {', '.join(known)}"])
    authorities = {
        ours: _authority(name, files.get(f"{name}.crt"), files.get(f"{name}.key"))
        for ours, name in _KUBEADM.items()
        if name == "ca" or f"{name}.crt" in files or f"{name}.key" in files
    }
    return Supplied(authorities, _key("sa.key", files["sa.key"]) if "sa.key" in files else None)


def read_supplied(value: Any) -> Supplied:
    """`value` is that of `kubewright:identity`: YAML text, what it decodes to, or None."""
    if value is None:
        return Supplied()
    try:
        # JSON may be indented with tabs, which YAML forbids.
        data = yaml.safe_load(value.expandtabs()) if isinstance(value, str) else value
    except yaml.YAMLError:
        data = None
    if not isinstance(data, dict):
        raise ConfigError([f"identity: is not a YAML mapping; {_FORMS}"])
    return _from_talos(data) if "certs" in data else _from_kubeadm(data)
