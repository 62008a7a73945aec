"""A cluster's identity: its authorities, and one seed from which every smaller secret follows.

Deriving the small secrets keeps the state at a handful of keys, whatever the number of nodes.
"""

import hashlib
import re
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field

from kubewright.model.plan import Frozen, Node


class Authority(Frozen):
    certificate: str  # PEM
    key: str = Field(repr=False)


class Mark(NamedTuple):
    """What a machine carries to show whose it is. It is no secret."""

    cluster_id: str
    node: str
    birth: str

    def __str__(self) -> str:
        return f"kubewright:{self.cluster_id}:{self.node}:{self.birth}"

    @classmethod
    def find(cls, text: str) -> "Mark | None":
        found = re.search(r"kubewright:([0-9a-f]{12}):([a-z0-9-]+):([0-9a-f]+)", text)
        return cls(*found.groups()) if found else None


def cluster_id(kubernetes_ca: str) -> str:
    return hashlib.sha256("".join(kubernetes_ca.split()).encode()).hexdigest()[:12]


def public_line(key: Ed25519PrivateKey) -> str:
    """The key as authorized_keys and known_hosts spell it."""
    return key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def private_file(key: Ed25519PrivateKey) -> str:
    """The key as OpenSSH stores it. The bytes differ at each call, so an input that holds them must be ignored."""
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()


class Identity(Frozen):
    kubernetes: Authority
    etcd: Authority
    front_proxy: Authority
    talos: Authority | None = None
    service_account_key: str = Field(repr=False)
    seed: str = Field(repr=False)
    # The tokens of a supplied Talos bundle, by their dotted path in it. They win over derived ones.
    supplied: dict[str, str] = Field(default={}, repr=False)

    @property
    def cluster_id(self) -> str:
        return cluster_id(self.kubernetes.certificate)

    def mark(self, node: Node) -> Mark:
        return Mark(self.cluster_id, node.name, node.birth)

    def derive(self, purpose: str, length: int = 32) -> bytes:
        """The same secret bytes for the same purpose, for the life of the cluster."""
        return HKDF(hashes.SHA256(), length, salt=None, info=purpose.encode()).derive(self.seed.strip().encode())

    @property
    def ssh_key(self) -> Ed25519PrivateKey:
        """What the steps log in with, as root."""
        return Ed25519PrivateKey.from_private_bytes(self.derive("ssh-client"))

    def host_key(self, node: Node) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.derive(f"ssh-host/{node.name}/{node.birth}"))
